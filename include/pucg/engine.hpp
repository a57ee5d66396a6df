// The C++ interface of gr-pucg: one adaptive filter, run a buffer at a time.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace pucg {

constexpr int max_taps = 4096;
constexpr int max_sps = 64;

enum class Method { exact_cg, cg, rls, eds, nlms };
enum class Rule { full, periodic, sequential, stochastic, mmax };

struct Algorithm {
    Method method = Method::exact_cg;
    Rule rule = Rule::full;
    int m = 0;              // taps updated at a time; not read with Rule::full
    std::uint64_t seed = 0; // Rule::stochastic
    double forgetting = 0;  // 0 gives a memory of 32 samples a tap
    double step = 0.6;      // eta of CG, mu of NLMS
    double loading = 1e-5;  // ExactCG: diagonal loading, relative to the input's power
    int interval = 0;       // ExactCG: most samples between steps; 0 chooses
};

struct Layout {
    int forward_taps = 1;
    int feedback_taps = 0;
    int sps = 1; // input samples for each output
    bool guard = true;
    std::vector<std::complex<double>> constellation; // empty for a plain adaptive filter
};

// What the output is compared with.
enum class Target { none, known, decision, modulus };

// Bits of Job::events.
namespace event {
constexpr std::uint8_t invalid = 1, outlier = 2, lull = 4, restart = 8, lock = 16, unlock = 32;
}

template <class Sample>
struct Job {
    std::size_t count = 0;           // outputs to make
    const Sample* input = nullptr;   // count * sps
    const Sample* desired = nullptr; // count, with Target::known
    Target target = Target::known;
    bool adapt = true;
    bool track_carrier = false;
    Sample* output = nullptr;       // count
    Sample* error = nullptr;        // count, optional
    Sample* taps = nullptr;         // count * (forward + feedback), optional
    std::uint8_t* events = nullptr; // count, optional; bits are set, never cleared
};

struct Status {
    double frequency; // cycles an output
    double mse;       // recent error power of an equalizer
    bool locked;
};

// Not thread safe: one engine belongs to one thread at a time.
template <class Sample>
class Engine {
public:
    virtual ~Engine() = default;

    // Returns whether any event occurred. Allocates nothing.
    virtual bool run(const Job<Sample>& job) = 0;

    // Forward taps, newest sample first, then feedback taps.
    virtual void read_taps(Sample* taps) const = 0;
    // Forgets the statistics; the new taps count as much as `weight` samples of evidence.
    virtual void write_taps(const Sample* taps, double weight) = 0;
    // Keeps the taps, and the statistics too unless the method changes.
    virtual void configure(const Algorithm& algorithm) = 0;
    // Back to zero taps and empty lines. Decisions enter the feedback line times `feedback_gain`,
    // which should bring them to the level of the input.
    virtual void reset(double feedback_gain) = 0;
    // Turns the carrier on by `phase` cycles and sets its frequency in cycles an output.
    virtual void steer_carrier(double phase, double frequency) = 0;
    virtual Status status() const = 0;
};

// The instruction sets that both this build and this processor have, widest first.
std::vector<std::string> instruction_sets();

// The one that new engines use: the widest, or the one named by the variable PUCG_ISA.
std::string instruction_set();

// Sample is float, double or std::complex of either. Throws std::invalid_argument.
template <class Sample>
std::unique_ptr<Engine<Sample>> make_engine(const Layout& layout, const Algorithm& algorithm = {});

} // namespace pucg
