id: pucg_burst_receiver_c
label: PUCG Burst Receiver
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
- {id: constellation, label: Payload Constellation, dtype: raw, default: pucg.psk(4), hide: part}
- {id: training, label: Training, dtype: raw, default: 'pucg.random_symbols(pucg.psk(4), 100)', hide: part}
- {id: payload_length, label: Most Payload Symbols, dtype: int, default: '500'}
- {id: algorithm, label: Algorithm, dtype: raw, default: None, hide: part}
- {id: feedback_taps, label: Feedback Taps, dtype: raw, default: None, hide: part}
- {id: max_offset, label: Largest Offset, dtype: float, default: '0.02', hide: part}

inputs:
- {label: in, domain: stream, dtype: complex, multiplicity: '${ inputs }'}

outputs:
- {id: bursts, domain: message, optional: true}

asserts:
- ${ 1 <= num_taps <= 4096 }
- ${ 1 <= sps <= 64 }
- ${ 1 <= inputs <= 8 }
- ${ len(training) >= 16 }
- ${ 1 <= payload_length <= 2**24 }
- ${ 0 <= max_offset <= 0.5 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.burst_receiver_c(
        ${num_taps}, ${constellation}, ${training}, ${payload_length}, ${sps}, ${algorithm},
        feedback_taps=${feedback_taps}, inputs=${inputs}, max_offset=${max_offset})
  callbacks:
  - set_algorithm(${algorithm})

documentation: |-
  Finds each burst by its training sequence, at any gain and through multipath, and equalizes its payload. There is no threshold to set.

  Each payload leaves as a PDU of soft symbols with: start (the input sample where the training begins), evm (a fraction), snr_db, frequency (cycles a symbol), clock_ppm and inverted (true if an inverted spectrum was corrected), and with rx_time, rx_rate and rx_freq if the source tags them.

  Payload Constellation: points, or a name in quotes such as "qpsk", "oqpsk", "msk", "pi2bpsk", "pi4qpsk" or "16apsk".
  Training: 16 symbols or more; 100 is good. It may be random, repeated, a chirp, or an alternating preamble with a sync word, and it may be PSK while the payload is QAM.
  Most Payload Symbols: a burst that is followed by a gap sooner comes out shorter.
  Feedback Taps: None gives 2 at one sample a symbol, and otherwise 0.
  Largest Offset: the carrier offset searched for, in cycles a symbol. The search costs in proportion.

file_format: 1
