"""Constants of the learners and the adaptive filter."""

# ---- Bad samples
# A sample this far above the level, in power, is not learned from: 30 dB.
OUTLIER = 1000.0
# With more outliers than this, a frame is no impulse but a new level.
LASTING_OUTLIERS = 16
# A steady signal passes this multiple of its level in a twentieth of its samples at most.
SWELL = 4.0
# What is left of the level after a frame. Slow, so that a pause does not make a word an outlier.
LEVEL_DECAY = 0.995

# ---- Memory of least squares, in samples a tap
# The paper's algorithms, when no forgetting is given: 0.1 dB above the MMSE.
FIXED_MEMORY = 32
# A self-tuned memory lies between these. Below one sample a tap, the fit is not determined.
SHORTEST_MEMORY = 1.5
LONGEST_MEMORY = 64
# Until it has this much data, a fit is young: it still moves fast, and its error is its own fault.
YOUTH = 4
# What the present taps count for when the statistics restart around them.
ANCHOR = 4
# Filters shorter than this are tuned as if they were this long, since their evidence is noisy.
FEWEST_TUNED_TAPS = 16
# The memory changes by up to this many nepers in one filter length.
TUNING_RATE = 0.6
# An error below this share of the target's power is mostly rounding, which looks like lag but is no
# reason for a short memory. An equalizer's loops add more, so there it is of the squared spacing.
NEGLIGIBLE_ERROR = 1e-10
NEGLIGIBLE_SYMBOL_ERROR = 5e-5
# Blocks are this many to the data that a fit rests on, and may be fewer to a short memory. Waiting
# for the end of one then adds under a tenth to the lag of the memory itself.
BLOCKS_A_MEMORY = 16
FEWEST_BLOCKS = 6
# After a block, steps go on while each removes this share of its error, up to a limit.
WORTHWHILE_STEP = 0.25
MOST_STEPS = 8
# The same where each sample is a block: whoever asks for that wants the error of RLS.
WORTHWHILE_SINGLE_STEP = 0.025
# On coloured input the weak directions need more steps than they seem worth, until this age.
SETTLING = 24
SETTLING_STEPS = 3

# ---- A canceller's caution
# The error level that weights a block falls by at most this, in nepers of power a sample.
ERROR_FALL = 0.01
# Weights stay within this factor of their first value, so that sums stay in range.
HEAVIEST_WEIGHT = 1e4
# Forgetting slows once new data bring less than this share of the usual information.
THIN_DATA = 0.25
# Samples over which the evidence of a changed path is averaged.
LAG_WINDOW = 512
# The cosine between the error and the taps' recent motion that double talk seldom holds so long.
LAG_COSINE = 0.6
# The same for a long filter, which whitens both and so can take far weaker evidence.
WHITENED_LAG_COSINE = 0.1
# Beyond that, the past is shed at up to this many nepers a window for each unit of the cosine.
SHEDDING = 10.0
# Input is white if its squared correlations sum to less than this, apart from chance. Then two or
# more blocks whose errors follow the earlier pulls this closely refute the taps, at these nepers.
WHITE = 1.15
REFUTING_COSINE = 0.5
REFUTING_EVIDENCE = 14.0
TREND_DECAY = 0.7
# The log-likelihood, in nepers, that subtracting helps: its bounds, and where it fades out.
PROOF_CEILING = 256.0
PROOF_FLOOR = -64.0
PROOF_FADE = 32.0
# Taps that have done no good yet are cleared when the input rises by this much: 15 dB.
FIRST_WORD = 30.0
# The output's power may not pass this multiple of the recent peak of d: 1.27 in amplitude.
PEAK_LIMIT = 1.62
# What is left of that peak after a group: it lasts about 8,000 samples.
PEAK_DECAY = 0.998

# ---- Long filters
# From this length on, FFTs cost less than a stored matrix.
LONG_TAPS = 128
# Stretches of N samples that are kept exactly. Older data are kept as a spectrum.
EXACT_STRETCHES = 3
# Samples that share one weight.
WEIGHT_PIECE = 64
# The preconditioner leaves alone what lies this far below the mean of the spectrum.
SPECTRUM_FLOOR = 0.01
# While nothing is cancelled yet, a step is held back as if by this many white samples a tap.
# Otherwise the first word is fitted exactly, and the second comes out louder than it went in.
DAMPING = 0.1
# As BLOCKS_A_MEMORY, WORTHWHILE_STEP and TUNING_RATE. Speech changes within a long filter's span.
LONG_BLOCKS_A_MEMORY = 32
LONG_WORTHWHILE_STEP = 0.04
LONG_TUNING_RATE = 2.0

# ---- The guard of an adaptive filter
# A lull is a fall of the input by 30 dB.
LULL = 1e-3
# Pulls of K windows that point one way score about 2K/3; unrelated ones score 1. A lull may last
# for ever and a false alarm would lose its taps, so its threshold is far higher.
PREDICTABLE = 2.5
PREDICTABLE_IN_LULL = 32.0
# What is left of the pulls after a window, and of the input's level.
PULL_DECAY = 0.984
WINDOW_DECAY = 0.98
# An error this many times its floor has risen.
RISEN_ERROR = 4.0
# RLS restarts when the entries of P, times the input's power, have grown to this. Its square root
# then spans three of single precision's seven digits.
WOUND_UP = 1e6
