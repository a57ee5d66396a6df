// Checks settings and picks the kernel for this processor.
#include "kernel.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace pucg {
namespace {

void require(bool condition, const char* message) {
    if (!condition)
        throw std::invalid_argument(message);
}

} // namespace

void validate(const Algorithm& algorithm, int taps) {
    require(algorithm.rule == Rule::full || (algorithm.m >= 1 && algorithm.m <= taps),
            "m must be between 1 and the number of taps");
    require(algorithm.forgetting >= 0 && algorithm.forgetting <= 1,
            "forgetting must be between 0 and 1");
    require(algorithm.step > 0 && algorithm.step < 2, "step must be between 0 and 2");
    require(algorithm.loading >= 0, "loading must not be negative");
    require(algorithm.interval >= 0, "interval must not be negative");
}

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
#ifdef PUCG_X86
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        names.emplace_back("avx512");
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        names.emplace_back("avx2");
#endif
    names.emplace_back("baseline");
    return names;
}

std::string instruction_set() {
    const auto names = instruction_sets();
    const char* forced = std::getenv("PUCG_ISA");
    if (!forced || !*forced)
        return names.front();
    if (std::find(names.begin(), names.end(), forced) != names.end())
        return forced;
    std::string message = std::string("PUCG_ISA is '") + forced + "', but this machine has only:";
    for (const auto& name : names)
        message += " " + name;
    throw std::invalid_argument(message);
}

template <class Sample>
std::unique_ptr<Engine<Sample>> make_engine(const Layout& layout, const Algorithm& algorithm) {
    require(layout.forward_taps >= 1 && layout.feedback_taps >= 0 &&
                layout.feedback_taps <= max_taps - layout.forward_taps,
            "the number of taps must be between 1 and 4096");
    require(layout.sps >= 1 && layout.sps <= max_sps, "sps must be between 1 and 64");
    require(layout.constellation.size() != 1, "a constellation needs two points or more");
    validate(algorithm, layout.forward_taps + layout.feedback_taps);
    using Owner = std::unique_ptr<Engine<Sample>>;
    [[maybe_unused]] const std::string name = instruction_set();
#ifdef PUCG_X86
    if (name == "avx512")
        return Owner(new_engine<Sample, 64>(layout, algorithm));
    if (name == "avx2")
        return Owner(new_engine<Sample, 32>(layout, algorithm));
#endif
    return Owner(new_engine<Sample, 16>(layout, algorithm));
}

template std::unique_ptr<Engine<float>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<double>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<std::complex<float>>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<std::complex<double>>> make_engine(const Layout&, const Algorithm&);

} // namespace pucg
