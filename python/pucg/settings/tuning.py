"""Every threshold and bandwidth of the engine, with its reason.

The build copies each `NAME = number` line into a C++ header, so the values must be plain numbers.
Bandwidths are one-sided noise bandwidths, as fractions of the symbol rate.
"""

# ---- Time. Everything is counted in outputs since the start, never from the start of a buffer.
# Outputs that share one carrier estimate, and so can be decided side by side: the widest vector.
GROUP = 16
# Outputs between the acts of the slow stages. One bit each fits a machine word.
FRAME = 64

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

# ---- Loops that narrow by themselves
# A loop widens, by this factor, while its mean error is this many variances from zero.
WIDEN = 1.25
LAG_VARIANCES = 9.0
# That mean is over about this many updates.
LAG_UPDATES = 8
# Otherwise its memory grows by this share of the time that passes, as in a least-squares fit.
NARROWING = 0.25
# The widest that one update a group allows; at the start; and where noise no longer matters.
CARRIER_WIDEST = 0.025
CARRIER_FIRST = 0.016
CARRIER_NARROWEST = 2e-4
# Fading disturbs size and phase alike. If phase has the larger error this often, it is the carrier.
RESTLESS = 0.6
# A channel tracker hides the phase error, so its mean rotation steers the carrier, at this
# bandwidth. Ramps below this, in cycles a symbol squared, are then taken for fading.
ROTATION_LOOP = 1.5e-4
FALSE_RAMP = 1e-5
# As for the carrier, with one update a frame.
CLOCK_WIDEST = 3e-3
CLOCK_FIRST = 1e-3
CLOCK_NARROWEST = 4e-5
OFFSET_WIDEST = 1e-3
OFFSET_NARROWEST = 4e-6
# The offset stage sleeps until its mean error is this many variances from zero.
OFFSET_WAKES = 25.0
# The slope of the timing detector, for a raised cosine of roll-off 0.35.
TIMING_SLOPE = 1.8
# The clock sleeps until its mean lag is this many variances from zero, or the taps have moved this
# many symbols. Fading alone moves them by the third figure.
CLOCK_WAKES = 25.0
TAPS_MOVED = 0.6
FADING_WANDER = 1.5
# Frames over which the taps' first place is measured.
HOME_FRAMES = 3
# A delay with a larger variance over the band, in symbols squared, is a notched interferer's.
WIDEST_SPREAD = 12.0
# Taps that have moved one symbol count as a lag of this share of the rms error.
TAP_PULL = 0.3
# In a moving channel the taps hide the lag, so their place steers the clock, at this bandwidth.
TAP_LOOP = 1e-4
# Clocks further off than this are not followed: twice the worst that sound cards show.
LARGEST_CLOCK_ERROR = 0.01

# ---- Lock
# The error power in one direction, as a share of the squared spacing of the points. It is 0.04 at
# an SER of 1e-2, and 0.083 when the outputs fall anywhere.
LOCK_ERROR = 0.055
# A frame scores 1 with no error and 0 at LOCK_ERROR. The sum locks here, and stops growing here.
LOCK_SCORE = 0.9
TOP_SCORE = 2.0
# Above this, a frame that would not lock can still steer the slow loops. Noise scores -0.5 or less.
NEAR_SCORE = -0.3
# Data show at least this share of the distinct points that random symbols would.
VARIETY = 0.6
# Decisions are a pattern if this many of the last 32 repeat those at some earlier lag.
REPEATS = 30
# A group's error is a jolt at this many times the recent error; so is its phase error, at this
# many variances. Both must also reach this share of the squared spacing.
JOLT = 6.0
PHASE_JOLT = 36.0
SMALLEST_JOLT = 0.025
# Frames for which a state must go on working before it is kept.
PROOF_FRAMES = 4
# A level or an offset has changed when it is this many variances from the kept one.
STEP_VARIANCES = 16.0
# A fall of 12 dB is reported as a lull.
LULL_ON_DECISIONS = 0.0625

# ---- Channel tracking
# Symbols that the channel model spans at most, and CG steps for each solution. There is one a
# group, or two while the tracker is young or at its fastest.
CHANNEL_SPAN = 16
SOLVE_STEPS = 4
# Step sizes that are run side by side: the slowest, and the ratio of each to the one before.
TRACKERS = 4
SLOWEST_TRACKER = 0.005
TRACKER_RATIO = 2.5
# A fading gain swings back towards zero. Each tracker allows for that up to this share of its step
# squared, beyond which a steady path would suffer.
MOST_BEND = 0.02
# Symbols over which their errors, and the channel's power at each delay, are averaged.
TRACKER_WINDOW = 128
PROFILE_WINDOW = 512
# Beyond these sizes the tracker would cost more than it gives.
MOST_TRACKED_PHASES = 8
MOST_TRACKED_TAPS = 256
# A memory shorter than this, in samples a tap, means that the channel moves.
MOVING_MEMORY = 12
# The tracker takes over below this share of the direct form's error, and hands back above this.
TRACKER_LEADS = 0.8
TRACKER_YIELDS = 0.95
# It never takes over with an error above this share of the power, as under a strong interferer.
TRACKER_ENTRY = 0.4
# Its errors are less often wrong decisions, so it is given this factor in its favour where the
# direct form's error is above this share of the squared spacing.
TRACKER_FAVOUR = 1.5
TROUBLED_ERROR = 0.02
# Then, for points on a line, errors across it count (1 - this) / (1 + this) of those along it.
IMAGINARY_DISCOUNT = 0.5
# It sleeps after this many symbols in which it was not needed.
TRACKER_PATIENCE = 512

# The tools.
# A correlator's energies get this share and this floor, the largest sample being 1. Both are above
# the rounding noise, which silence or DC would otherwise magnify.
ENERGY_MARGIN = 1e-4
LEAST_ENERGY = 1e-9
# Soft bits go no further than about this, which single precision can still take the exponent of.
SUREST_BIT = 80
