id: pucg_equalizer_cc
label: PUCG Equalizer
category: '[PUCG]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  default: complex
  options: [complex, float]
  option_labels: [Complex, Float]
  option_attributes: {suffix: [cc, ff]}
  hide: part
- {id: num_taps, label: Taps, dtype: int, default: '30'}
- {id: sps, label: Samples/Symbol, dtype: real, default: '1'}
- id: inputs
  label: Inputs
  dtype: int
  default: '1'
  hide: ${ 'none' if inputs > 1 else 'part' }
- id: constellation
  label: Constellation
  dtype: raw
  default: '"qpsk"'
  options: ['"bpsk"', '"qpsk"', '"8psk"', '"16qam"', '"64qam"', '"256qam"', '"oqpsk"', '"msk"',
    '"pi2bpsk"', '"pi4qpsk"', '"16apsk"', '"32apsk"', '"4pam"']
  option_labels: [BPSK, QPSK, 8-PSK, 16-QAM, 64-QAM, 256-QAM, OQPSK, MSK or GMSK, pi/2-BPSK,
    pi/4-QPSK, 16-APSK, 32-APSK, 4-PAM]
  hide: ${ 'none' if isinstance(constellation, str) else 'part' }
- id: framing
  label: Frame
  dtype: enum
  default: none
  options: [none, word, symbols]
  option_labels: [None, Sync Word, Known Symbols]
  hide: ${ 'none' if framing == 'symbols' else 'part' }
- id: sync_word
  label: Sync Word (Hex)
  dtype: string
  default: 1ACFFC1D
  hide: ${ 'none' if framing == 'word' else 'all' }
- id: frame_length
  label: Symbols/Frame
  dtype: int
  default: '2080'
  hide: ${ 'none' if framing == 'word' else 'all' }
- id: frame
  label: Frame's Symbols
  dtype: raw
  default: pucg.sync_frame("qpsk", "1ACFFC1D", 2080)
  hide: ${ 'part' if framing == 'symbols' else 'all' }
- id: blind
  label: Start
  dtype: bool
  default: 'False'
  options: ['False', 'True']
  option_labels: [Training, Blind]
  hide: ${ 'none' if framing == 'none' else 'all' }
- id: training
  label: Training
  dtype: raw
  default: pucg.random_symbols(pucg.psk(4), 200)
  hide: ${ 'all' if blind or framing != 'none' else 'part' }
- id: training_tag
  label: Training Tag
  dtype: string
  default: ''
  hide: ${ 'all' if blind or framing != 'none' else 'none' if training_tag else 'part' }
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
- {id: latency, label: Latency, category: Details, dtype: int, default: '0', hide: part}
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
- {label: in, domain: stream, dtype: '${ type }', multiplicity: '${ inputs }'}
- {id: control, domain: message, optional: true, hide: '${ not show_messages }'}

outputs:
- {label: symbols, domain: stream, dtype: '${ type }'}
- {label: error, domain: stream, dtype: '${ type }', hide: '${ not show_error }'}
- label: taps
  domain: stream
  dtype: ${ type }
  vlen: ${ num_taps * inputs + feedback_taps }
  hide: ${ not show_taps }
- {label: state, domain: stream, dtype: short, hide: '${ not show_state }'}
- {id: status, domain: message, optional: true, hide: '${ not show_messages }'}

asserts:
- ${ num_taps >= 1 and feedback_taps >= 0 and num_taps * inputs + feedback_taps <= 4096 }
- ${ 1 <= sps <= 64 }
- ${ blind or framing != 'none' or len(training) > 0 }
- ${ framing != 'word' or 2 <= frame_length <= 131072 }
- ${ 1 <= inputs <= 8 }
- ${ getattr(getattr(algorithm, 'selection', None), 'm', 1) <= num_taps * inputs + feedback_taps }
- ${ latency == 0 or (latency > 0 and not (show_error or show_taps or show_state)) }
- ${ delay is None or delay >= 0 }
- ${ max_offset is None or 0 <= max_offset <= 0.5 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.equalizer_${type.suffix}(
        ${num_taps}, ${constellation}, sps=${sps}, algorithm=${algorithm},
    % if framing == 'word':
        frame=pucg.sync_frame(${constellation}, ${sync_word}, ${frame_length}),
    % elif framing == 'symbols':
        frame=${frame},
    % else:
        training=None if ${blind} else ${training}, blind=${blind},
        training_tag="" if ${blind} else ${training_tag},
    % endif
        feedback_taps=${feedback_taps}, latency=${latency},
        delay=${delay}, inputs=${inputs}, carrier=${carrier}, clock=${clock}, max_offset=${max_offset},
        adapt_after_training=${adapt_after_training}, guard=${guard})
    self.${id}.set_frozen(${frozen})
    self.${id}.discard_unused(self, [True, ${show_error}, ${show_taps}, ${show_state}])
  callbacks:
  - set_algorithm(${algorithm})
  - set_frozen(${frozen})

documentation: |-
  Trains on known symbols or starts blind, then follows the channel, the carrier and the symbol clock. One symbol comes out for every Samples/Symbol that go in, Decision Delay symbols late.

  Type: Float is for real samples and real points, such as PAM with [-3, -1, 1, 3].
  Samples/Symbol: any real number. If it is not whole, Taps counts samples at 2 a symbol. An OQPSK symbol is an I and a Q.
  Inputs: antennas to combine; each has its own Taps.
  Constellation: choose one, or type a name in quotes, an array of points or the ID of a Constellation Object. OQPSK, MSK, pi/2-BPSK and pi/4-QPSK must be given by name. DVB-S2's code rate sets the rings of APSK, as in "16apsk:2/3"; the default is 3/4.
  Frame: known symbols that repeat. They are found anywhere, and correct a rotation, a lost or repeated symbol, and an inverted spectrum. No training is then used.
  Sync Word: the bits as they are sent, after any code, mapped as PUCG Soft Bits maps them. Symbols/Frame includes it.
  Frame's Symbols: one whole frame, with NaN for data, for pilots or a mapping of your own.
  Training: the training sequence, as symbols.
  Training Tag: the key of a tag on the first sample of each training sequence. If empty, the training starts with the stream.
  Start: Blind needs no training, but leaves the phase ambiguous.
  Algorithm: None for the default, or the ID of a PUCG Algorithm block.
  Feedback Taps: above 0 makes a decision-feedback equalizer.
  Decision Delay: in symbols; None is the middle of the filter.
  Latency: symbols that are held back, so that those before lock can be equalized again with the right taps. The last of them never leave the block, and only the symbols output may be used.
  Largest Offset: the carrier offset searched for, in cycles a symbol; None searches as far as it needs.
  Guard: protects the taps from NaN and spikes, and recovers from a loss of lock.

  Taps come newest sample first, then the feedback taps. State is 0 waiting, 1 training, 2 decisions, 3 blind.
  Input tags follow their symbols. The block adds the tags "payload", "frame", "lock", "ambiguous", "offset", "misfit" and "guard": the end of a training, the start of a frame, a change of lock, a possible rotation or slip, a training beside its tag, a missing training, and bad input.
  Control messages: freeze, resume, reset, retrain, taps, algorithm, forgetting, m.
  Algorithm and Frozen may change while the flowgraph runs.

file_format: 1
