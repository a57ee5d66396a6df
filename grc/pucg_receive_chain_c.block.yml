id: pucg_receive_chain_c
label: PUCG Receive Chain
category: '[PUCG]'
flags: [python, show_id]

parameters:
- {id: samp_rate, label: Sample Rate, dtype: float, default: 1e6}
- {id: symbol_rate, label: Symbol Rate, dtype: float, default: 250e3}
- {id: offset, label: Offset (Hz), dtype: float, default: '0'}
- {id: tolerance, label: Tolerance (Hz), dtype: float, default: 20e3}
- {id: constellation, label: Payload Constellation, dtype: raw, default: pucg.psk(4), hide: part}
- {id: training, label: Training, dtype: raw, default: 'pucg.random_symbols(pucg.psk(4), 100)', hide: part}
- {id: payload_length, label: Most Payload Symbols, dtype: int, default: '500'}
- {id: rolloff, label: Roll-off, dtype: float, default: '0.35', hide: part}
- {id: num_taps, label: Taps, dtype: int, default: '21', hide: part}
- {id: algorithm, label: Algorithm, dtype: raw, default: None, hide: part}

inputs:
- {label: in, domain: stream, dtype: complex}

outputs:
- {id: bursts, domain: message, optional: true}

asserts:
- ${ 0 < symbol_rate <= samp_rate }
- ${ 0 <= tolerance <= 0.2 * symbol_rate }
- ${ len(training) >= 16 }
- ${ 0 < rolloff <= 1 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.receive_chain_c(
        ${samp_rate}, ${symbol_rate}, ${constellation}, ${training}, ${payload_length},
        ${offset}, ${tolerance}, ${rolloff}, ${num_taps}, ${algorithm})
  callbacks:
  - set_offset(${offset})
  - set_algorithm(${algorithm})

documentation: |-
  Everything between a tuner and its bursts: DC removal, frequency correction, a root-raised-cosine matched filter, and a PUCG Burst Receiver at two samples a symbol.

  Sample Rate: any rate that holds the signal.
  Offset: how far above the tuner's centre the signal lies. Tuning to one side keeps it clear of the DC spike and of its own I/Q image.
  Tolerance: how wrong that may be; 30 ppm at 433 MHz is 13 kHz. The rest is found in each burst.

  The PDUs are the burst receiver's; start counts samples at 2 a symbol. A Function Probe on "summary" gives a line for a QT GUI Label.

file_format: 1
