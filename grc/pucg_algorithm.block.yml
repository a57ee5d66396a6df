id: variable_pucg_algorithm
label: PUCG Algorithm
category: '[PUCG]'
flags: [show_id, python]

parameters:
- id: method
  label: Method
  dtype: enum
  default: exactcg
  options: [exactcg, cg, rls, eds, nlms]
  option_labels: [ExactCG, CG (the paper's), RLS, EDS, NLMS]
- id: rule
  label: Selection
  dtype: enum
  default: full
  options: [full, periodic, sequential, stochastic, mmax]
  option_labels: [All taps, Periodic, Sequential, Stochastic, MMax]
- id: m
  label: M
  dtype: int
  default: '8'
  hide: ${ 'all' if str(rule) == 'full' else 'none' }
- id: seed
  label: Seed
  dtype: int
  default: '0'
  hide: ${ 'part' if str(rule) == 'stochastic' else 'all' }
- id: forgetting
  label: Forgetting
  dtype: raw
  default: None
  hide: ${ 'all' if str(method) == 'nlms' else 'none' if forgetting else 'part' }
- id: eta
  label: Eta
  dtype: float
  default: '0.6'
  hide: ${ 'part' if str(method) == 'cg' else 'all' }
- id: step
  label: Step
  dtype: float
  default: '0.5'
  hide: ${ 'none' if str(method) == 'nlms' else 'all' }

value: ${ pucg.make_algorithm(str(method), str(rule), m, forgetting, eta, step, seed) }

asserts:
- ${ 1 <= m <= 4096 }
- ${ forgetting is None or 0 < forgetting <= 1 }
- ${ str(method) != 'cg' or (forgetting or 1) - 0.5 <= eta <= (forgetting or 1) }
- ${ 0 < step < 2 }

templates:
  imports: from gnuradio import pucg
  var_make: self.${id} = ${id} = pucg.make_algorithm("${method}", "${rule}", ${m}, ${forgetting}, ${eta}, ${step}, ${seed})
  # No keywords here: GRC would rewrite one that shares its name with a variable.
  callbacks:
  - self.set_${id}(pucg.make_algorithm("${method}", "${rule}", ${m}, ${forgetting}, ${eta}, ${step}, ${seed}))

documentation: |-
  How a PUCG block adapts. Put this block's ID in the other block's Algorithm field. Every field may follow a slider while the flowgraph runs.

  Method: ExactCG converges like least squares, is the fastest, and needs no tuning. The others are for study and comparison: CG is Xie and Bose's conjugate gradient, and EDS is Euclidean direction search.
  Selection and M: the rule that picks the M taps that each step updates. MMax takes those with the largest input.
  Forgetting: the forgetting factor, above 0 and at most 1. With None, ExactCG tunes its own, and the others have a memory of 32 samples a tap.
  Eta: CG's step factor, between Forgetting - 0.5 and Forgetting.
  Step: NLMS's step, between 0 and 2.

file_format: 1
