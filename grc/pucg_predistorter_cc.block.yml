id: pucg_predistorter_cc
label: PUCG Predistorter
category: '[PUCG]'
flags: [python, show_id]

parameters:
- {id: peak, label: Largest Drive, dtype: float, default: '1.0'}
- {id: max_terms, label: Most Terms, dtype: int, default: '50', hide: part}
- {id: enabled, label: Enabled, dtype: bool, default: 'True', hide: part}
- {id: frozen, label: Frozen, dtype: bool, default: 'False', hide: part}

inputs:
- {label: x, domain: stream, dtype: complex}
- {label: feedback, domain: stream, dtype: complex}

outputs:
- {label: drive, domain: stream, dtype: complex}
- {id: status, domain: message, optional: true}

asserts:
- ${ peak > 0 }
- ${ 1 <= max_terms <= 256 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.predistorter_cc(${max_terms}, ${peak})
    self.${id}.set_enabled(${enabled})
    self.${id}.set_frozen(${frozen})
  callbacks:
  - set_enabled(${enabled})
  - set_frozen(${frozen})

documentation: |-
  Digital predistortion. Send the output (the drive) to the amplifier, and a coupled copy of the amplifier's output to the feedback input, at the same sample rate. That rate should be 3 to 5 times the signal's bandwidth.

  It finds the feedback's delay, gain, phase and carrier offset, and passes x until it has learned. The drive is 64 samples late, and so are the tags. The transmitter never waits for the feedback, and the drive may reach the feedback input through a simulated amplifier.

  Largest Drive: the amplitude that the drive never exceeds. Nor does it exceed the largest that x has had.
  Enabled: off, it passes x within that limit, and keeps what it has learned.
  Frozen: it goes on predistorting, and learns nothing more.

  Feedback that is missing, late, clipped, noisy or unrelated changes nothing. It is logged, and the result of each update is sent to the status port. A Function Probe on "summary" gives a line for a QT GUI Label.

file_format: 1
