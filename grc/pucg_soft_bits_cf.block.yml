id: pucg_soft_bits_cf
label: PUCG Soft Bits
category: '[PUCG]'
flags: [python]

parameters:
- {id: constellation, label: Constellation, dtype: raw, default: pucg.psk(4), hide: part}

inputs:
- {label: symbols, domain: stream, dtype: complex}

outputs:
- {label: bits, domain: stream, dtype: float}

templates:
  imports: from gnuradio import pucg
  make: pucg.soft_bits_cf(${constellation})

documentation: |-
  Gives ln P(1)/P(0) for each bit of each symbol, the most significant first, which is what the FEC decoders take. The noise is measured from the recent symbols.

  PSK and QAM points are Gray-mapped. A Constellation Object keeps the mapping of GNU Radio's modulator.

file_format: 1
