// Checks settings and picks the kernel for this processor.
#include "dispatch.hpp"

#include "kernel.hpp"
#include "tuning.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace pucg {
namespace {

int taps_of(const Layout& layout) {
    return layout.forward_taps * layout.inputs + layout.feedback_taps;
}

void check_pulse(const Pulse& pulse) {
    const std::size_t width = pulse.width, size = pulse.rows.size();
    require(pulse.width > 0 && width % 16 == 0 && size % width == 0 && size >= 2 * width,
            "a pulse needs two rows or more, of a multiple of 16 values");
}

} // namespace

bool can_be_long(const Layout& layout) {
    return layout.constellation.empty() && layout.sps == 1 &&
           layout.forward_taps >= tuning::LONG_TAPS;
}

bool runs_by_fft(const Algorithm& algorithm, const Layout& layout) {
    return can_be_long(layout) && algorithm.method == Method::exact_cg &&
           algorithm.rule == Rule::full && algorithm.interval == 0;
}

void check_estimate(const Estimate& estimate, const Layout& layout) {
    const auto fits = [](const auto& values, int size) {
        return values.empty() || int(values.size()) == size;
    };
    require(fits(estimate.gains, layout.inputs) && fits(estimate.offsets, layout.inputs) &&
                fits(estimate.taps, taps_of(layout)),
            "the estimate does not fit the layout");
    require(std::abs(estimate.position) < 1e18 && std::isfinite(estimate.step),
            "the estimate's position must be a number");
}

void check_desired(std::size_t count, Target target, const void* desired) {
    require(!count || target != Target::known || desired, "Target::known needs the desired signal");
}

void validate(const Algorithm& algorithm, const Layout& layout) {
    require(taps_of(layout) <= max_taps || runs_by_fft(algorithm, layout),
            "only a plain ExactCG filter may have more than 4096 taps");
    require(algorithm.rule == Rule::full || (algorithm.m >= 1 && algorithm.m <= taps_of(layout)),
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
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi"))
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
    require(layout.forward_taps >= 1 && layout.forward_taps <= max_long_taps &&
                layout.feedback_taps >= 0 && layout.feedback_taps <= max_taps,
            "the number of taps must be between 1 and 65536");
    require(layout.sps >= 1 && layout.sps <= max_sps, "sps must be between 1 and 64");
    require(layout.inputs >= 1 && layout.inputs <= max_inputs, "inputs must be between 1 and 8");
    require(layout.constellation.size() != 1, "a constellation needs two points or more");
    require(!layout.constellation.empty() || !layout.feedback_taps,
            "feedback taps need a constellation");
    require(layout.input_sps == 0 || (layout.input_sps >= 1 && layout.input_sps <= max_sps),
            "input_sps must be between 1 and 64");
    if (layout.pulse.width || layout.steer_clock || layout.input_sps)
        check_pulse(layout.pulse);
    validate(algorithm, layout);
    return std::unique_ptr<Engine<Sample>>(
        on_chosen_kernel([&](auto bytes) { return new_engine<Sample, bytes>(layout, algorithm); }));
}

std::unique_ptr<Resampler> make_resampler(const Pulse& pulse) {
    check_pulse(pulse);
    return std::unique_ptr<Resampler>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::resampler(pulse); }));
}

std::unique_ptr<Mixer> make_mixer() {
    return std::unique_ptr<Mixer>(
        on_chosen_kernel([](auto bytes) { return Tools<bytes>::mixer(); }));
}

std::unique_ptr<DataMatrix> make_data_matrix(const std::complex<float>* input,
                                             const DataMatrix::Shape& shape) {
    require(shape.inputs >= 1 && shape.taps >= 1 && shape.sps >= 1 && shape.rows >= 1,
            "a data matrix needs a positive number of inputs, taps, sps and rows");
    return std::unique_ptr<DataMatrix>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::data_matrix(input, shape); }));
}

std::unique_ptr<Prefilter> make_prefilter() {
    return std::unique_ptr<Prefilter>(
        on_chosen_kernel([](auto bytes) { return Tools<bytes>::prefilter(); }));
}

std::unique_ptr<PathModel> make_path_model(const Training& t) {
    const std::size_t length = t.symbols.size();
    require(length >= 1 && t.word.size() == length && t.sps >= 1 && t.order >= 0 && t.order <= 4 &&
                (t.senses == 1 || t.senses == 2) && t.steps >= 1 && !t.timings.empty() &&
                *std::min_element(t.timings.begin(), t.timings.end()) >= 0,
            "a training needs symbols, carriers, one sense or two, and timings");
    return std::unique_ptr<PathModel>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::path_model(t); }));
}

std::unique_ptr<Correlator> make_correlator(const Bank& bank) {
    require(bank.length >= 1 && bank.sps >= 1 && bank.paths >= 1 && !bank.templates.empty() &&
                bank.templates.size() % bank.length == 0,
            "a bank needs whole templates, and a positive length, sps and number of paths");
    return std::unique_ptr<Correlator>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::correlator(bank); }));
}

std::unique_ptr<Demapper> make_demapper(const std::vector<float>& points, int parts) {
    const std::size_t size = points.size();
    require((parts == 1 || parts == 2) && size >= 2u * parts && !(size & (size - 1)),
            "bits need a power of two of points, of one part or two");
    return std::unique_ptr<Demapper>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::demapper(points, parts); }));
}

std::unique_ptr<LdpcDecoder> make_ldpc_decoder(const LdpcCode& code) {
    const auto fits = [&](int shift) { return shift >= -1 && shift < code.size; };
    require(code.columns >= 1 && code.size >= 1 && code.shifts.size() % code.columns == 0 &&
                std::all_of(code.shifts.begin(), code.shifts.end(), fits),
            "a code needs whole rows of shifts, from -1 to one less than its size");
    return std::unique_ptr<LdpcDecoder>(
        on_chosen_kernel([&](auto bytes) { return Tools<bytes>::ldpc_decoder(code); }));
}

template std::unique_ptr<Engine<float>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<double>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<std::complex<float>>> make_engine(const Layout&, const Algorithm&);
template std::unique_ptr<Engine<std::complex<double>>> make_engine(const Layout&, const Algorithm&);

} // namespace pucg
