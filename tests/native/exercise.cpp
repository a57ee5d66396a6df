// Drives every kernel through awkward sizes, for the sanitizers and for other processors.
// Buffers have exactly the stated size, so that any overrun is caught.
#include <pucg/engine.hpp>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>

namespace {

std::mt19937 generator(1);
int failures = 0;

template <class Sample>
std::vector<Sample> noise(std::size_t count) {
    std::normal_distribution<float> normal;
    std::vector<Sample> values(count);
    for (Sample& value : values) {
        value = normal(generator);
        if constexpr (!std::is_floating_point_v<Sample>)
            value.imag(normal(generator));
    }
    return values;
}

void expect(bool condition, const char* what, const pucg::Layout& layout,
            const pucg::Algorithm& algorithm) {
    if (condition)
        return;
    ++failures;
    std::printf("%s: %s, %d+%d taps, sps %d, method %d, rule %d\n", what,
                pucg::instruction_set().c_str(), layout.forward_taps, layout.feedback_taps,
                layout.sps, int(algorithm.method), int(algorithm.rule));
}

// The system is a gain of one half. With `hostile`, NaN and every kind of target are mixed in.
template <class Sample>
void exercise(const pucg::Layout& layout, const pucg::Algorithm& algorithm,
              const std::vector<std::size_t>& counts, bool hostile) {
    const auto engine = pucg::make_engine<Sample>(layout, algorithm);
    const std::size_t size = layout.forward_taps + layout.feedback_taps;
    int call = 0;
    for (const std::size_t count : counts) {
        auto x = noise<Sample>(count * layout.sps);
        std::vector<Sample> d(count), y(count), e(count), taps(size < 64 ? count * size : 0);
        std::vector<std::uint8_t> events(count);
        for (std::size_t n = 0; n < count; ++n)
            d[n] = x[n * layout.sps] / Sample(2);
        if (hostile && count == 17)
            x[5] = NAN;
        const auto target = hostile ? pucg::Target(++call % 4) : pucg::Target::known;
        engine->run({count, x.data(), d.data(), target, true, hostile, y.data(), e.data(),
                     taps.empty() ? nullptr : taps.data(), events.data()});
        for (const Sample value : y)
            expect(!layout.guard || std::isfinite(std::abs(value)), "not finite", layout,
                   algorithm);
    }
    std::vector<Sample> taps(size);
    engine->read_taps(taps.data());
    if (!hostile && size < 64 && algorithm.rule == pucg::Rule::full)
        expect(std::abs(taps[0] - Sample(0.5)) < 0.01, "wrong tap", layout, algorithm);
    engine->write_taps(taps.data(), 1);
    engine->reset(1);
}

template <class Sample>
void exercise_all(bool largest) {
    const std::vector<std::size_t> counts{0, 1, 300, 17, 0, 257, 15, 100};
    for (int method = 0; method < 5; ++method) {
        for (int rule = 0; rule < 5; ++rule) {
            for (const int size : {1, 2, 15, 16, 17, 31, 33}) {
                const pucg::Algorithm algorithm{pucg::Method(method), pucg::Rule(rule),
                                                (2 * size + 2) / 3};
                exercise<Sample>({size, 0, 1, true, {}}, algorithm, counts, false);
                const int sps = size == 2 ? pucg::max_sps : 1 + (size + rule) % 3;
                exercise<Sample>(
                    {size, (size + rule) % 2 * 3, sps, (method + rule) % 3 > 0, {-1, 0.5, 1}},
                    algorithm, counts, true);
            }
        }
        // ExactCG learns in blocks of 128 at this size.
        if (largest)
            exercise<Sample>({pucg::max_taps, 0, 1, true, {}},
                             {pucg::Method(method), pucg::Rule::mmax, 2049},
                             {0, method ? 2u : 130u}, false);
    }
    for (const int size : {128, 129, 700})
        exercise<Sample>({size, 0, 1, true, {}}, {}, {3000, 17, 1, 3000}, true);
    exercise<Sample>({33, 0, 2, true, {-1, 1}}, {}, {3000, 17, 3000, 3000, 3000}, true);
    exercise<Sample>({33, 5, 1, true, {-1, 1}}, {}, {3000, 17, 3000, 3000, 3000}, true);
}

} // namespace

// With any argument, leaves out the largest filter.
int main(int arguments, char**) {
    for (const std::string& name : pucg::instruction_sets()) {
        setenv("PUCG_ISA", name.c_str(), 1);
        exercise_all<float>(arguments == 1);
        exercise_all<double>(false);
        exercise_all<std::complex<float>>(arguments == 1);
        exercise_all<std::complex<double>>(false);
        std::printf("%s done\n", name.c_str());
    }
    return failures > 0;
}
