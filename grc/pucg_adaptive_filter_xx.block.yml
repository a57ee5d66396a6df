id: pucg_adaptive_filter_xx
label: PUCG Adaptive Filter
category: '[PUCG]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_labels: [Complex, Float]
  option_attributes: {suffix: [cc, ff]}
  hide: part
- {id: num_taps, label: Taps, dtype: int, default: '32'}
- id: inputs
  label: Inputs
  dtype: int
  default: '1'
  hide: ${ 'none' if inputs > 1 else 'part' }
- {id: algorithm, label: Algorithm, dtype: raw, default: None, hide: part}
- {id: frozen, label: Frozen, dtype: bool, default: 'False', hide: part}
- {id: guard, label: Guard, dtype: bool, default: 'True', hide: part}
- {id: follow_drift, label: Follow Drift, dtype: bool, default: 'True', hide: part}
- id: keep_above
  label: Keep Above (Hz)
  dtype: real
  default: '0'
  hide: ${ 'none' if keep_above else 'part' }
- id: samp_rate
  label: Sample Rate
  dtype: real
  default: '1'
  hide: ${ 'none' if keep_above else 'all' }
- {id: show_y, label: Estimate Output, dtype: bool, default: 'True', hide: part}
- {id: show_e, label: Error Output, dtype: bool, default: 'True', hide: part}
- {id: show_taps, label: Taps Output, dtype: bool, default: 'False', hide: part}
- {id: show_messages, label: Message Ports, dtype: bool, default: 'False', hide: part}

inputs:
- {label: x (reference), domain: stream, dtype: '${ type }', multiplicity: '${ inputs }'}
- {label: d (desired), domain: stream, dtype: '${ type }'}
- {id: control, domain: message, optional: true, hide: '${ not show_messages }'}

outputs:
- {label: y (estimate), domain: stream, dtype: '${ type }', hide: '${ not show_y }'}
- {label: e (cleaned), domain: stream, dtype: '${ type }', hide: '${ not show_e }'}
- {label: taps, domain: stream, dtype: '${ type }', vlen: '${ num_taps * inputs }', hide: '${ not show_taps }'}
- {id: status, domain: message, optional: true, hide: '${ not show_messages }'}

asserts:
- ${ 1 <= num_taps <= 65536 }
- ${ 1 <= inputs <= 8 }
- ${ getattr(getattr(algorithm, 'selection', None), 'm', 1) <= num_taps * inputs }
- ${ 0 <= keep_above <= samp_rate / 2 }
- ${ show_y or show_e or show_taps }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.adaptive_filter_${type.suffix}(${num_taps}, ${algorithm}, guard=${guard}, inputs=${inputs},
        follow_drift=${follow_drift}, keep_above=(${keep_above}) / (${samp_rate}) or None)
    self.${id}.set_frozen(${frozen})
    self.${id}.discard_unused(self, [${show_y}, ${show_e}, ${show_taps}])
  callbacks:
  - set_algorithm(${algorithm})
  - set_frozen(${frozen})

documentation: |-
  An FIR filter that learns to turn x into d. y is its estimate of d, and e = d - y.

  System identification: x is the system's input and d its output; the taps become its impulse response.
  Interference cancellation: x is a reference of the interference and d the signal with the interference in it; e is the cleaned signal.
  The filter is causal: delay d if it can come before x.

  Taps: for each input, up to 65536. Long filters run by FFT, with no added latency.
  Inputs: the number of references, as for stereo echo.
  Algorithm: None for the default, or the ID of a PUCG Algorithm block.
  Guard: protects the taps from NaN, spikes and a silent x, and tags each case with "guard". With the default algorithm it also subtracts nothing until that lowers e.
  Follow Drift: follows a carrier offset and a clock error between x and d, and tags "drift" if the delay between them leaves the filter.
  Keep Above: the lowest Doppler shift that must stay in e, such as a radar target's; with 0 the forgetting factor tunes itself.
  Control messages: freeze, resume, reset, taps, algorithm, forgetting, m.
  Algorithm and Frozen may change while the flowgraph runs.

file_format: 1
