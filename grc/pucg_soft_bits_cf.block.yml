id: pucg_soft_bits_cf
label: PUCG Soft Bits
category: '[PUCG]'
flags: [python]

parameters:
- id: constellation
  label: Constellation
  dtype: raw
  default: '"qpsk"'
  options: ['"bpsk"', '"qpsk"', '"8psk"', '"16qam"', '"64qam"', '"256qam"', '"oqpsk"', '"msk"',
    '"pi2bpsk"', '"pi4qpsk"', '"16apsk"', '"32apsk"', '"4pam"']
  option_labels: [BPSK, QPSK, 8-PSK, 16-QAM, 64-QAM, 256-QAM, OQPSK, MSK or GMSK, pi/2-BPSK,
    pi/4-QPSK, 16-APSK, 32-APSK, 4-PAM]
  hide: ${ 'none' if isinstance(constellation, str) else 'part' }
- id: differential
  label: Differential Decoding
  dtype: bool
  default: 'False'
  options: ['False', 'True']
  option_labels: ['No', 'Yes']
- id: scaled
  label: Scale
  dtype: bool
  default: 'True'
  options: ['True', 'False']
  option_labels: [For FEC Decoders, Log-Likelihood Ratio]
  hide: part

inputs:
- {label: symbols, domain: stream, dtype: complex}

outputs:
- {label: bits, domain: stream, dtype: float}

templates:
  imports: from gnuradio import pucg
  make: pucg.soft_bits_cf(${constellation}, ${differential}, ${scaled})

documentation: |-
  Gives a soft value for each bit of each symbol, the most significant first, positive for a one. The noise is measured from the recent symbols.

  Scale: the FEC decoders want about ±1, and at most ±2.6. A log-likelihood ratio is ln P(1)/P(0).
  Differential Decoding: for a Constellation Modulator whose Differential Encoding is on, as it is by default. Give the same Constellation Object.

  PSK and QAM points are Gray-mapped, and APSK has DVB-S2's labels. A Constellation Object keeps the mapping of GNU Radio's modulator.

file_format: 1
