"""Constants of the learners and the adaptive filter. N is the number of taps.

A block is the samples between two updates of the taps. A frame is 64 samples, and a group is 16.
"""

# ---- Bad samples
# A sample this far above the level, in power, is not learned from: 30 dB.
OUTLIER = 1000.0
# With more outliers than this, a frame is no impulse but a new level.
LASTING_OUTLIERS = 16
# A steady signal passes this multiple of its level in a twentieth of its samples at most.
SWELL = 4.0
# What is left of the level after a frame. Slow, so that speech after a pause is no outlier.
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

# ---- Direct solves
# Beyond this size a Cholesky factor would stall the stream.
MOST_FACTORED_TAPS = 1024
# A factor costs N³/6 products and a sample about 4 N, so it is priced at N²/24 samples: at worst
# the factors double the work. This many may be saved up.
FACTORS_A_SQUARE = 24.0
SAVED_FACTORS = 8
# While none is worthwhile, they come at most this many times N, and their price, apart.
LONGEST_WAIT = 256
# The least ridge that covers the rounding of R in each precision, and the step between ridges.
SINGLE_RIDGE = 2e-6
DOUBLE_RIDGE = 1e-13
RIDGE_STEP = 30.0
# A smaller ridge must take this share off the error: 0.3 dB.
RIDGE_COST = 0.075
# A pivot below this share of its level has lost half of single precision's digits.
SINGLE_PIVOT = 1e-3

# ---- Double talk and changes of the path
# The error level that weights a block falls by at most this, in nepers of power a sample.
ERROR_FALL = 0.01
# Weights stay within this factor of their first value, so that sums stay in range.
HEAVIEST_WEIGHT = 1e4
# Forgetting slows once new data bring less than this share of the usual information.
THIN_DATA = 0.25
# The taps lag if the cosine between the error and their motion, averaged over so many samples or
# two blocks, passes this. A false alarm costs only a trial that fails.
LAG_WINDOW = 128
LAG_COSINE = 0.35
# The log-likelihood ratio of a sequential test, in nepers: where it accepts and rejects, and over
# how much an output fades in. They are wide, since coloured errors are not independent.
TEST_CEILING = 256.0
TEST_FLOOR = -64.0
TEST_FADE = 32.0
# Samples for which taps that have been replaced may come back: longer than a syllable at 48 kHz.
KEEPING = 8192
# Samples a tap for which new taps may lag. Speech shows its bands only in turn.
GRACE = 16
# Taps that have never reduced the error are cleared when the input rises by this much: 15 dB.
INPUT_ONSET = 30.0
# The output's power may not pass this multiple of the recent peak of d: 1.27 in amplitude.
PEAK_LIMIT = 1.62
# What is left of that peak after a group: it lasts about 8,000 samples.
PEAK_DECAY = 0.998

# ---- DC and tones in d
# Samples between updates, and in the transform that looks for a new tone.
TONE_INTERVAL = 256
TONE_SEARCH = 2048
# With DC. Mains hum seldom has more strong harmonics.
MOST_TONES = 8
# The most that an interval moves a settled amplitude. With more taps than TONE_GAIN_TAPS over this,
# the gain falls, so that the loop stays narrower than the filter's resolution.
TONE_GAIN = 0.4
TONE_GAIN_TAPS = 200.0
# The variance of a tone's change of frequency, in radians an interval: 0.25 Hz in a second at
# 16 kHz.
TONE_WANDER = 1e-5
# A line counts once it has had this share of the residual's power for so many intervals on end.
# Noise puts 1/256 of its power into one line.
TONE_SHARE = 0.0625
TONE_TRIAL = 16

# ---- Drift between x and d
# A window, of a quarter of the taps but at least these samples, votes for drift if a shift would
# take this share off its error (2.3 standard deviations), and this share of y: what the
# interpolator's rounding costs.
DRIFT_WINDOW = 256
DRIFT_SHARE = 0.02
LEAST_DRIFT = 1e-6
# The lead in votes that wakes each loop. Resampling costs more than turning, so the clock needs
# more, but for long filters, whose windows are longer.
CARRIER_VOTES = 4
CLOCK_VOTES = 6
# Poles, in radians a frame. The widest is DRIFT_POLE over the root of the number of taps, since the
# taps take up a drift too, and later the more they are.
DRIFT_POLE = 2.0
WIDEST_DRIFT = 0.4
NARROWEST_DRIFT = 2e-4
# Windows in which a loop locks. If the path had moved by this many samples in N, the statistics
# then restart.
LOCK_WINDOWS = 16
SMEAR = 0.2
# A loop sleeps again if in so many windows it has moved by under one phase of the interpolator.
DRIFT_REVIEW = 64
STILL_DRIFT = 0.004
# The limits of the delay of x, in samples, and of its rate.
MOST_DELAY = 65536
MOST_CLOCK_ERROR = 0.004
# The taps before the path hold less than this share of the energy.
ONSET_SHARE = 0.01
# The search for a large carrier offset raises a false alarm with a probability of exp(-this).
OFFSET_EVIDENCE = 12

# ---- Long filters
# From this length on, FFTs cost less than a stored matrix.
LONG_TAPS = 128
# An equalizer keeps the matrix for longer, whose short blocks follow fading. This is in all.
MOST_STORED_EQUALIZER_TAPS = 512
# Segments of N samples that are kept exactly. Older data are kept as a spectrum.
EXACT_SEGMENTS = 3
# Samples that share one weight.
WEIGHT_PIECE = 64
# The preconditioner leaves alone what lies this far below the mean of the spectrum.
SPECTRUM_FLOOR = 0.01
# Below this share of d, the error may come from weaker bands. That floor and the diagonal loading
# then fall with it.
DEEP_ERROR = 1e-3
# While nothing is cancelled yet, a step is held back as if by this many white samples a tap.
# Otherwise the first sound is fitted exactly, and the next comes out louder than it went in.
# An equalizer takes 1, which is a Gaussian prior on taps that make the power of its target.
DAMPING = 0.1
# As BLOCKS_A_MEMORY, WORTHWHILE_STEP, MOST_STEPS and TUNING_RATE. Speech changes within a long
# filter's length.
LONG_BLOCKS_A_MEMORY = 32
LONG_WORTHWHILE_STEP = 0.02
LONG_MOST_STEPS = 16
LONG_TUNING_RATE = 4.0

# ---- The guard of an adaptive filter
# A lull is a fall of the input by 30 dB.
LULL = 1e-3
# NLMS is normalised by no less than this share of the input's level, or a fade would amplify noise.
FADED = 0.01
# K windows whose gradients agree score about 2K/3; unrelated ones score 1. A lull may last
# for ever and a false alarm would lose its taps, so its threshold is far higher.
PREDICTABLE = 2.5
PREDICTABLE_IN_LULL = 32.0
# What is left of the gradients after a window, and of the input's level.
GRADIENT_DECAY = 0.984
WINDOW_DECAY = 0.98
# An error this many times its floor has risen.
RISEN_ERROR = 4.0
# RLS restarts when the entries of P, times the input's power, have grown to this. Its square root
# then spans three of single precision's seven digits.
WOUND_UP = 1e6
