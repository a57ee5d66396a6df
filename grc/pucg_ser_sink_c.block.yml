id: pucg_ser_sink_c
label: PUCG SER Sink
category: '[PUCG]'
flags: [python, show_id]

parameters:
- {id: constellation, label: Constellation, dtype: raw, default: pucg.psk(4), hide: part}
- {id: skip, label: Skip, dtype: int, default: '0'}
- {id: max_delay, label: Largest Delay, dtype: int, default: '4096', hide: part}
- {id: reset_on, label: Reset On Change Of, dtype: raw, default: None, hide: part}
- {id: settle, label: Skip After Reset, dtype: int, default: '16384', hide: part}

inputs:
- {label: sent, domain: stream, dtype: complex}
- {label: received, domain: stream, dtype: complex}

outputs:
- {id: stats, domain: message, optional: true}
- {id: ser, domain: message, optional: true}

asserts:
- ${ skip >= 0 and settle >= 0 }
- ${ 0 <= max_delay <= 2**20 }

templates:
  imports: from gnuradio import pucg
  make: pucg.ser_sink_c(${constellation}, ${skip}, ${max_delay}, ${settle})
  callbacks:
  - reset(${reset_on})

documentation: |-
  Counts symbol errors. It finds the delay between its inputs once and keeps it, so a later rotation, or a lost or repeated symbol, counts as errors. Until it has found one it says "not aligned".

  Skip: sent symbols at the start, such as the training, that are not counted.
  Largest Delay: the delay searched for, in symbols, either way.
  Reset On Change Of: a variable or list of variables, such as an SNR slider, whose change restarts the count.
  Skip After Reset: symbols that are then not counted, since they were already in the buffers.

  To show the result, point a Function Probe at "summary" and a QT GUI Label at the probe. Other getters: errors, count, ser, interval, evm, delay, status.
  The stats port sends a PDU for a QT GUI Time Sink (Float Message). The ser port sends a pair for a QT GUI Message Edit Box.

file_format: 1
