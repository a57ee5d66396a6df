id: pucg_packet_rx_c
label: PUCG Packet Receiver
category: '[PUCG]'
flags: [python, show_id]

parameters:
- {id: sps, label: Samples/Symbol, dtype: real, default: '2'}
- {id: samp_rate, label: Sample Rate, dtype: raw, default: None, hide: part}
- id: offset
  label: Offset (Hz)
  dtype: real
  default: '0'
  hide: ${ 'none' if offset else 'part' }
- id: inputs
  label: Inputs
  dtype: int
  default: '1'
  hide: ${ 'none' if inputs > 1 else 'part' }
- {id: max_offset, label: Largest Offset, dtype: real, default: '0.04', hide: part}
- {id: num_taps, label: Taps, dtype: int, default: '21', hide: part}
- id: rounds
  label: Turbo Rounds
  dtype: int
  default: '24'
  hide: ${ 'part' if rounds == 24 else 'none' }

inputs:
- {label: in, domain: stream, dtype: complex, multiplicity: '${ inputs }'}

outputs:
- {id: packets, domain: message, optional: true}

asserts:
- ${ 1.5 <= sps <= 4096 }
- ${ 1 <= inputs <= 8 }
- ${ not offset or (samp_rate and inputs == 1) }
- ${ 0 <= max_offset <= 0.5 }
- ${ 0 <= rounds <= 100 }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.packet_rx_c(
        ${sps}, ${samp_rate}, ${offset}, inputs=${inputs}, max_offset=${max_offset},
        num_taps=${num_taps}, rounds=${rounds})

documentation: |-
  Finds the packets of a PUCG Packet Transmitter at any level, through multipath, and sends those that pass their CRC as PDUs of bytes. The constellation, the code and the length come from each packet's header.

  Metadata: start (the input sample), snr_db, frequency (cycles a symbol), clock_ppm, constellation, code and rounds, and rx_time, rx_rate and rx_freq if the source tags them.

  Offset: how far above the tuner's centre the signal lies. It needs the Sample Rate.
  Largest Offset: the further carrier offset that is searched for, in cycles a symbol.
  Inputs: antennas to combine.
  Taps: at 2 samples a symbol.
  Turbo Rounds: how often, at most, a packet that does not decode is equalized again with the decoder's help.

  A Function Probe on "summary" gives a line for a QT GUI Label, with the count of failed packets.

file_format: 1
