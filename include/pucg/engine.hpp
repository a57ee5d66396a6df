// The C++ interface of gr-pucg: one adaptive filter or equalizer, run a buffer at a time.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace pucg {

constexpr int max_taps = 4096;       // over all inputs, with the feedback taps
constexpr int max_long_taps = 65536; // for each input of a plain ExactCG filter
constexpr int max_sps = 64;
constexpr int max_inputs = 8;

enum class Method { exact_cg, cg, rls, eds, nlms };
enum class Rule { full, periodic, sequential, stochastic, mmax };

struct Algorithm {
    Method method = Method::exact_cg;
    Rule rule = Rule::full;
    int m = 0;              // taps updated at a time; not read with Rule::full
    std::uint64_t seed = 0; // Rule::stochastic
    double forgetting = 0;  // 0: ExactCG tunes its own memory, and the others have 32 samples a tap
    double step = 0.6;      // eta of CG, mu of NLMS
    double loading = 1e-5;  // ExactCG: diagonal loading, relative to the input's power
    int interval = 0;       // ExactCG: most samples between steps; 0 chooses
};

// A polyphase filter. Row r gives the signal r / (rows - 1) of a sample after sample width / 2 - 1
// of the `width` that it weights. `width` is a multiple of 16.
struct Pulse {
    int width = 0;
    std::vector<double> rows = {};
};

struct Layout {
    int forward_taps = 1; // for each input
    int feedback_taps = 0;
    int sps = 1; // samples that enter the filter for each output
    bool guard = true;
    std::vector<std::complex<double>> constellation = {}; // empty for a plain adaptive filter
    int inputs = 1;
    // The rest is for equalizers.
    int delay = -1;       // the decision delay in outputs, if the channel may be tracked
    Pulse pulse = {};     // the clock's interpolator; its input must be given as a Window
    double input_sps = 0; // input samples for each output, if that is not `sps`
    bool steer_clock = false;
    int symmetry = 1;    // rotations that leave the constellation looking the same
    double turn = 0;     // cycles by which the modulation turns each symbol on from the last
    bool offset = false; // real symbols overlap in quadrature, so only the real error counts
};

// What the output is compared with. Decisions give way to any desired values that are numbers.
enum class Target { none, known, decision };

// Bits of Job::events.
namespace event {
constexpr std::uint8_t invalid = 1, outlier = 2, lull = 4, restart = 8, lock = 16, unlock = 32;
constexpr std::uint8_t ambiguous = 64; // the symbols may have rotated or slipped
constexpr std::uint8_t stir = 128;     // the level has changed while unlocked
} // namespace event

// Input that an equalizer reads at its own pace. It must begin Pulse::width samples before
// Status::position.
struct Window {
    std::int64_t first = 0, end = 0; // the stream positions of Job::input[0], and after the last
    std::int64_t until = INT64_MAX;  // no output is made whose position is here or later
};

template <class Sample>
struct Job {
    std::size_t count = 0;           // outputs to make, at most
    const Sample* input = nullptr;   // count * sps for each input, unless there is a window
    const Sample* desired = nullptr; // count; needed with Target::known
    Target target = Target::known;
    bool adapt = true;
    bool track_carrier = false;
    Sample* output = nullptr;       // count
    Sample* error = nullptr;        // count, optional
    Sample* taps = nullptr;         // count * (inputs * forward + feedback), optional
    std::uint8_t* events = nullptr; // count, optional; bits are set, never cleared
    std::size_t pitch = 0;          // from one input's samples to the next one's
    const Window* window = nullptr;
    bool stop_at_event = false;
    bool track_clock = false;
};

struct Status {
    double frequency = 0; // cycles an output
    double mse = 0;       // recent error power of an equalizer
    bool locked = false;
    bool holding = false; // lock is lost, and the last good state waits for its signal
    bool moving = false;  // the channel moves
    bool resampling = false;
    double position = 0, step = 0; // input samples: of the next output, and between outputs
    std::size_t made = 0;          // outputs of the last job
    std::uint8_t events = 0;       // at the last of them
    double snr = 0;                // of an equalizer's output, as a ratio
    double score = 0;              // its log-likelihood against noise, since the start
};

// All that an equalizer needs to take up a signal at one output.
struct Estimate {
    double position = 0, step = 0; // as in Status; a step of 0 is the nominal one
    bool resampling = false;
    double phase = 0, frequency = 0, ramp = 0;      // cycles; an output; an output squared
    std::vector<double> gains = {};                 // for each input; empty for ones
    std::vector<std::complex<double>> offsets = {}; // taken off before the gain; empty for zeros
    std::vector<std::complex<double>> taps = {};    // after the gains, before the carrier; or empty
    double weight = 0;                              // samples of evidence that the taps count for
    double snr = 0,
           span = 0;   // of the output; outputs that the carrier and clock rest on. 0 if unknown
    bool hold = false; // nothing is learned until the signal has locked
};

// Not thread safe: one engine belongs to one thread at a time.
template <class Sample>
class Engine {
public:
    virtual ~Engine() = default;

    // Returns whether any event occurred. Allocates nothing.
    virtual bool run(const Job<Sample>& job) = 0;
    virtual Status status() const = 0;

    // Each input's forward taps, newest sample first, then the feedback taps.
    virtual void read_taps(Sample* taps) const = 0;
    // Forgets the statistics; the new taps count as much as `weight` samples of evidence.
    virtual void write_taps(const Sample* taps, double weight) = 0;
    // Keeps the taps, and the statistics too unless the method changes.
    virtual void configure(const Algorithm& algorithm) = 0;
    // Back to zero taps and empty lines. `level` is the input's rms over the constellation's.
    virtual void reset(double level) = 0;

    // The whole state, for an engine of the same version, layout and algorithm on any processor.
    virtual std::string save() = 0;
    virtual void load(const std::string& state) = 0;

    // The rest does nothing in a plain adaptive filter.
    // Turns the carrier on by `phase` cycles.
    virtual void turn_carrier(double /*phase*/) {}
    // From now on, `share` times its conjugate is taken off this input: its I/Q image.
    virtual void cancel_image(int /*input*/, std::complex<double> /*share*/) {}
    // Sets Status::step. For about so many outputs the clock's own loop rests, and the step is
    // longer by the share `catching_up`.
    virtual void lead_clock(double /*step*/, double /*catching_up*/, int /*outputs*/) {}
    // As reset, but from an estimate.
    virtual void start(const Estimate&) {}
    // For the next output. With `kept`, from the last state that proved good, if there is one.
    virtual Estimate estimate(bool /*kept*/) const { return {}; }
};

// The instruction sets that both this build and this processor have, widest first.
std::vector<std::string> instruction_sets();

// The one that new engines use: the widest, or the one named by the variable PUCG_ISA.
std::string instruction_set();

// Sample is float, double or std::complex of either. Throws std::invalid_argument.
template <class Sample>
std::unique_ptr<Engine<Sample>> make_engine(const Layout& layout, const Algorithm& algorithm = {});

} // namespace pucg
