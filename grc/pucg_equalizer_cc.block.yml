id: pucg_equalizer_cc
label: PUCG Equalizer
category: '[PUCG]'
flags: [python]

parameters:
- {id: num_taps, label: Taps, dtype: int, default: '30'}
- {id: sps, label: Samples/Symbol, dtype: real, default: '1'}
- id: inputs
  label: Inputs
  dtype: int
  default: '1'
  hide: ${ 'none' if inputs > 1 else 'part' }
- {id: constellation, label: Constellation, dtype: raw, default: pucg.psk(4), hide: part}
- id: blind
  label: Start
  dtype: bool
  default: 'False'
  options: ['False', 'True']
  option_labels: [Training, Blind]
- id: training
  label: Training
  dtype: raw
  default: pucg.random_symbols(pucg.psk(4), 200)
  hide: ${ 'all' if blind else 'part' }
- id: training_tag
  label: Training Tag
  dtype: string
  default: ''
  hide: ${ 'all' if blind else 'none' if training_tag else 'part' }
- {id: algorithm, label: Algorithm, dtype: raw, default: None, hide: part}
- id: feedback_taps
  label: Feedback Taps
  dtype: int
  default: '0'
  hide: ${ 'none' if feedback_taps else 'part' }
- {id: show_error, label: Error Output, dtype: bool, default: 'False', hide: part}
- {id: show_taps, label: Taps Output, dtype: bool, default: 'False', hide: part}
- {id: show_state, label: State Output, dtype: bool, default: 'False', hide: part}
- {id: show_messages, label: Message Ports, dtype: bool, default: 'False', hide: part}
- {id: delay, label: Decision Delay, category: Details, dtype: raw, default: None, hide: part}
- {id: carrier, label: Track Carrier, category: Details, dtype: bool, default: 'True', hide: part}
- {id: clock, label: Track Clock, category: Details, dtype: bool, default: 'True', hide: part}
- {id: max_offset, label: Largest Offset, category: Details, dtype: raw, default: None, hide: part}
- id: adapt_after_training
  label: Adapt After Training
  category: Details
  dtype: bool
  default: 'True'
  hide: part
- {id: frozen, label: Frozen, category: Details, dtype: bool, default: 'False', hide: part}
- {id: guard, label: Guard, category: Details, dtype: bool, default: 'True', hide: part}

inputs:
- {label: in, domain: stream, dtype: complex, multiplicity: '${ inputs }'}
- {id: control, domain: message, optional: true, hide: '${ not show_messages }'}

outputs:
- {label: symbols, domain: stream, dtype: complex}
- {label: error, domain: stream, dtype: complex, hide: '${ not show_error }'}
- label: taps
  domain: stream
  dtype: complex
  vlen: ${ num_taps * inputs + feedback_taps }
  hide: ${ not show_taps }
- {label: state, domain: stream, dtype: short, hide: '${ not show_state }'}
- {id: status, domain: message, optional: true, hide: '${ not show_messages }'}

asserts:
- ${ num_taps >= 1 and feedback_taps >= 0 and num_taps * inputs + feedback_taps <= 4096 }
- ${ 1 <= sps <= 64 }
- ${ blind or len(training) > 0 }
- ${ 1 <= inputs <= 8 }
- ${ getattr(getattr(algorithm, 'selection', None), 'm', 1) <= num_taps * inputs + feedback_taps }
- ${ delay is None or delay >= 0 }
- ${ max_offset is None or 0 <= max_offset <= 0.5 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.equalizer_cc(
        ${num_taps}, ${constellation}, None if ${blind} else ${training}, ${sps}, ${algorithm},
        "" if ${blind} else ${training_tag}, blind=${blind}, feedback_taps=${feedback_taps},
        delay=${delay}, inputs=${inputs}, carrier=${carrier}, clock=${clock}, max_offset=${max_offset},
        adapt_after_training=${adapt_after_training}, guard=${guard})
    self.${id}.set_frozen(${frozen})
    self.${id}.discard_unused(self, [True, ${show_error}, ${show_taps}, ${show_state}])
  callbacks:
  - set_algorithm(${algorithm})
  - set_frozen(${frozen})

documentation: |-
  Trains on known symbols or starts blind, then follows the channel, the carrier and the symbol clock. One symbol comes out for every Samples/Symbol that go in, Decision Delay symbols late.

  Samples/Symbol: any real number. If it is not whole, Taps counts samples at 2 a symbol.
  Inputs: antennas to combine; each has its own Taps.
  Constellation: an array of points or a Constellation Object.
  Training: the known symbols.
  Training Tag: the key of a tag on the first sample of each training sequence. If empty, the training starts with the stream.
  Start: Blind needs no training, but leaves the phase ambiguous.
  Algorithm: None for the default, or the ID of a PUCG Algorithm block.
  Feedback Taps: above 0 makes a decision-feedback equalizer.
  Decision Delay: in symbols; None is the middle of the filter.
  Largest Offset: the carrier offset searched for, in cycles a symbol; None searches as far as it needs.

  Taps come newest sample first, then the feedback taps. State is 0 waiting, 1 training, 2 decisions, 3 blind.
  Input tags follow their symbols. The block adds the tags "payload", "lock", "ambiguous", "misfit" and "guard".
  Control messages: freeze, resume, reset, retrain, taps, algorithm, forgetting, m.
  Algorithm and Frozen may change while the flowgraph runs.

file_format: 1
