"""Constants of the equalizer's loops, lock detector and channel tracker."""

# ---- Loops that narrow by themselves
# A loop widens, by this factor, while its mean error is this many variances from zero.
WIDEN = 1.25
LAG_VARIANCES = 9.0
# That mean is over about this many updates.
LAG_UPDATES = 8
# Otherwise its memory grows by this share of the time that passes, as in a least-squares fit.
NARROWING = 0.25
# The clock's loop: the widest that one update a frame allows, the first, and the narrowest.
CLOCK_WIDEST = 3e-3
CLOCK_FIRST = 1e-3
CLOCK_NARROWEST = 4e-5
OFFSET_WIDEST = 1e-3
OFFSET_NARROWEST = 4e-6
# The offset stage sleeps until its mean error is this many variances from zero.
OFFSET_WAKES = 25.0
# The slope of the timing detector, for a raised cosine of roll-off 0.35.
TIMING_SLOPE = 1.8
# The same for OQPSK and MSK, where a symbol's neighbours are in quadrature and show less.
QUADRATURE_SLOPE = 0.6
# The clock sleeps until its mean lag is this many variances from zero, or the taps have moved this
# many symbols. Fading alone moves them by the third figure.
CLOCK_WAKES = 25.0
TAPS_MOVED = 0.6
FADING_WANDER = 1.5
# It does not sleep where it could not see a lag of this many symbols.
HARMFUL_LAG = 0.1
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

# ---- The carrier's Kalman filter
# Its slowest pole, in radians a symbol. A loop this narrow does not slip on QPSK at 0 dB.
CARRIER_NARROWEST = 3e-4
# The ramp that even the weakest link expects, in cycles a symbol squared: 120 Hz/s at 100 kBd.
USUAL_RAMP = 1.2e-8
# The step of each process noise up the likelihood. A loop is then four times wider than the best
# for a share of the time of 4^(-4 / step), which is 1e-5.
ADAPTATION = 0.5
# Each noise keeps this share of what would hold the loop at its present width, so it can soon grow.
NOISE_SHARE = 0.05
# Cycles rms a symbol, beyond which no decision can be made.
MOST_PHASE_NOISE = 0.05
# Phase wander within a group, as a share of the squared spacing, that is not worth a faster loop.
HARMLESS_PHASE = 2e-3
# A slip is plausible if its chance in one time constant of the loop is above exp(-this).
SLIP_EXPONENT = 8.0
# A channel tracker hides the phase error, so its mean rotation steers the carrier, by this pole.
# Ramps below this, in cycles a symbol squared, are then taken for fading.
ROTATION_LOOP = 6e-4
FALSE_RAMP = 1e-5
# Symbols over which an error of size or such a ramp is forgotten.
SWELL_WINDOW = 512

# ---- The score
# Log-likelihood that locks: ln(1e3 * 1e8 / FRAME), so noise locks in 1 of 1000 runs of 1e8 symbols.
LOCK_EVIDENCE = 21.0
# The most that is kept. A true signal loses it all with a chance of exp(-this) at each try.
MOST_EVIDENCE = 32.0
# The most that outlasts a jump of the error, since the signal may be another after it.
EVIDENCE_AFTER_JOLT = 12.0
# The most that one symbol counts against the signal, since noise has impulses.
SURPRISE = 4.0
# The least chance that one symbol leaves for either side in the test against spinning.
LEAST_SPIN = 0.05
# A decision is wrong with a chance of about exp(-spacing^2 / (8 variance)). Above the first
# exponent hard decisions are as good as soft ones, below the second they are unclear, and the third
# is the weakest signal that is modelled.
HARD_EXPONENT = 7.0
UNCLEAR_EXPONENT = 2.0
WEAKEST_EXPONENT = 0.3
# The least noise, as a share of the symbols' power, and of the information that is in decisions.
LEAST_NOISE = 1e-4
LEAST_CLARITY = 0.01
# The noise is at least this share of a frame's error against its decisions: two deviations less.
SURELY_NOISE = 0.75
# Known symbols over which the noise, the decisions' information and the reported SNR are averaged.
NOISE_WINDOW = 256
CLARITY_WINDOW = 512
SNR_WINDOW = 4096
# Data show at least this share of the distinct points that random symbols would.
VARIETY = 0.6
# Decisions are a pattern if this many of the last 32 repeat those at some earlier lag.
REPEATS = 30
# A group's error is a jolt at this many times the recent error; so is its phase error, at this
# many deviations. Both must also reach this share of the squared spacing.
JOLT = 6.0
SMALLEST_JOLT = 0.025
# A state is kept once it has gone on to gain MOST_EVIDENCE, over this many frames at least.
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
# Unless it has led, it is no rival with this many times the direct form's error, as under an
# interferer. Nor is it needed for phase noise, when this share of the channel's motion is rotation;
# in flat fading that is a half. It then rests for so many symbols.
TRACKER_HOPELESS = 1.25
MOSTLY_ROTATION = 0.65
TRACKER_REST = 8192
