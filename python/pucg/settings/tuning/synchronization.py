"""Constants of the equalizer's loops, lock detector and channel tracker."""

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
