id: pucg_adaptive_model_cc
label: PUCG Adaptive Model
category: '[PUCG]'
flags: [python]

parameters:
- id: simulates
  label: Mode
  dtype: enum
  options: ['False', 'True']
  option_labels: [Learn from d, Simulate]
  option_attributes: {learns: [true, false]}
- id: source
  label: Model From
  dtype: enum
  options: [samples, file, python]
  option_labels: [First samples, File, Expression]
- {id: file, label: File, dtype: file_open, default: '', hide: "${ 'none' if source == 'file' else 'all' }"}
- id: model
  label: Model
  dtype: raw
  default: pucg.example_amplifier()
  hide: ${ 'part' if source == 'python' else 'all' }
- {id: max_terms, label: Most Terms, dtype: int, default: '30', hide: "${ 'none' if source == 'samples' else 'all' }"}
- {id: frozen, label: Frozen, dtype: bool, default: 'False', hide: "${ 'part' if simulates.learns else 'all' }"}

inputs:
- {label: x, domain: stream, dtype: complex}
- {label: d (desired), domain: stream, dtype: complex, hide: '${ not simulates.learns }'}

outputs:
- {label: y (estimate), domain: stream, dtype: complex}
- {label: e (cleaned), domain: stream, dtype: complex, optional: true, hide: '${ not simulates.learns }'}
- {id: status, domain: message, optional: true, hide: "${ source != 'samples' }"}

asserts:
- ${ 1 <= max_terms <= 256 }
- ${ simulates.learns or source != 'samples' }
- ${ source != 'file' or file != '' }

templates:
  imports: from gnuradio import pucg
  make: |-
    pucg.adaptive_model_cc(${ {'samples': 'None', 'file': file, 'python': model}[str(source)] }, ${max_terms}, ${simulates})
    self.${id}.set_frozen(${frozen})
  callbacks:
  - set_frozen(${frozen})

documentation: |-
  A nonlinear model that learns to turn x into d. y is its estimate of d, and e = d - y. Both are a fixed number of samples late, and so are the tags of x.

  Self-interference cancellation: x is what the radio sends and d what it receives; e is the cleaned signal.
  Amplifier simulator: set Mode to Simulate, which needs no d.

  Model From:
  First samples: chooses up to Most Terms from the first 16384 samples, and again if they stop fitting. Until then e is d. The outputs are 80 samples late, and d may lag x by up to 4096. Choosing holds the stream up for a fraction of a second.
  File: one saved by "pucg identify --nonlinear --save-model".
  Expression: such as pucg.example_amplifier() or pucg.fit_model(x, d).

  Frozen may change while the flowgraph runs. The status port says why no model could be chosen.

file_format: 1
