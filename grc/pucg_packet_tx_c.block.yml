id: pucg_packet_tx_c
label: PUCG Packet Transmitter
category: '[PUCG]'
flags: [python]

parameters:
- id: constellation
  label: Constellation
  dtype: enum
  default: qpsk
  options: [bpsk, qpsk, 8psk, 16qam, 64qam, 256qam]
  option_labels: [BPSK, QPSK, 8-PSK, 16-QAM, 64-QAM, 256-QAM]
- id: code
  label: Code Rate
  dtype: enum
  default: 1/2
  options: [1/2, 2/3, 3/4, 5/6, none]
  option_labels: [1/2, 2/3, 3/4, 5/6, None (Format 1)]
  option_attributes:
    value: ['"1/2"', '"2/3"', '"3/4"', '"5/6"', None]
- {id: sps, label: Samples/Symbol, dtype: real, default: '2'}
- {id: gap, label: Gap (Samples), dtype: int, default: '0', hide: part}

inputs:
- {id: packets, domain: message}

outputs:
- {label: out, domain: stream, dtype: complex}

asserts:
- ${ 1.5 <= sps <= 4096 }
- ${ gap >= 0 }

templates:
  imports: from gnuradio import pucg
  make: pucg.packet_tx_c("${constellation}", ${sps}, ${gap}, ${code.value})

documentation: |-
  Turns each PDU of 0 to 65535 bytes into one pulse-shaped burst. No sample exceeds 0.95 in magnitude.

  Bursts carry the tags tx_sob, tx_eob and packet_len, and tx_time if the PDU has it, so a USRP Sink takes them as they are.
  Code Rate: of the LDPC code. Receivers before 0.3.0 need None.
  Gap: zeros after each burst. Without a radio there are no samples between packets, and a receiver needs about 20 symbols after one to finish it.

file_format: 1
