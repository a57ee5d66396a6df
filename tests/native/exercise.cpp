// Drives every kernel through awkward sizes, for the sanitizers and for other processors.
// Buffers have exactly the stated size, so that any overrun is caught.
#include <pucg/tools.hpp>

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
        const auto target = hostile ? pucg::Target(++call % 3) : pucg::Target::known;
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

// An equalizer that reads between its samples, from windows that hold no more than it may read.
void exercise_clock(const pucg::Pulse& pulse) {
    using Sample = std::complex<float>;
    for (const int inputs : {1, 3}) {
        const pucg::Layout layout{11, 2, 2, true, {-1, 1}, inputs, 3, pulse, 2.5, true};
        const auto engine = pucg::make_engine<Sample>(layout);
        for (const int count : {0, 40, 41, 1000, 77, 3000}) {
            const auto first = std::int64_t(engine->status().position) - pulse.width;
            const pucg::Window window{first, first + count};
            const auto x = noise<Sample>(count * inputs), d = noise<Sample>(count);
            std::vector<Sample> y(count);
            pucg::Job<Sample> job{y.size(), x.data(), d.data()};
            job.output = y.data(), job.pitch = count, job.window = &window, job.track_clock = true;
            engine->run(job);
            engine->lead_clock(2.501, -1e-3, count);
            expect(count < 1000 || engine->status().made > count / 3u, "stuck", layout, {});
        }
    }
}

void exercise_tools() {
    using Sample = std::complex<float>;
    const pucg::Pulse pulse{16, std::vector<double>(3 * 16, 1. / 16)};
    exercise_clock(pulse);
    for (const int count : {1, 15, 16, 17, 32, 33, 255, 256, 1000}) {
        const auto x = noise<Sample>(count), wide = noise<Sample>(3 * (count - 1) / 2 + 16);
        std::vector<Sample> y(count);
        pucg::make_resampler(pulse)->run(wide.data(), 0, std::int64_t{3} << 31, y.data(), count);
        pucg::make_mixer()->mix(x.data(), 1, x.data(), 1, y.data(), count);
        expect(pucg::make_mixer()->moments(x.data(), count).second < 9, "wrong variance", {}, {});
        std::vector<std::complex<double>> sums(6 * 6);
        const auto matrix =
            pucg::make_data_matrix(noise<Sample>(4 * count + 2).data(), {2, 3, 2, count});
        matrix->times(wide.data(), y.data()), matrix->correlate(x.data(), sums.data());
        matrix->cumulant(wide.data(), sums.data()), matrix->gram(sums.data());
        pucg::make_prefilter()->fir(wide.data(), {{0, 1}, {15, 2}}, y.data(), count);
        pucg::make_prefilter()->despike(x.data(), 2, y.data(), (count + 1) / 2);
        pucg::Training training{noise<std::complex<double>>(count),
                                std::vector<std::uint8_t>(count, 1),
                                2 + count % 19,
                                2,
                                {0, 1, 2},
                                2,
                                std::min(4, count / 16),
                                count % 2 == 1};
        training.word[0] = 0;
        pucg::make_path_model(training)->locate(noise<Sample>(4 * count + 2).data(), 2,
                                                2 * count + 1);
        for (const int parts : {1, 2}) {
            auto symbols = noise<float>(count * parts);
            symbols[count / 2] = NAN;
            std::vector<std::uint8_t> hard(3 * count);
            std::vector<float> soft(3 * count);
            const auto demapper = pucg::make_demapper(noise<float>(8 * parts), parts);
            demapper->hard(symbols.data(), count, hard.data());
            demapper->soft(symbols.data(), count, 0.1f, soft.data());
        }
        const pucg::LdpcCode code{{0, count - 1, -1, count / 2, 0, 0}, 3, count};
        std::vector<float> messages(5 * code.pitch()), beliefs(3 * count);
        pucg::make_ldpc_decoder(code)->decode(noise<float>(3 * count).data(), messages.data(), 3,
                                              beliefs.data());
        for (const int length : {1, 7, 16, 100}) {
            const int sps = 1 + length % 3, paths = 1 + length / 15;
            const int positions = count - (length - 1) * sps,
                      scored = positions - (paths - 1) * sps;
            if (scored < 1)
                continue;
            std::vector<float> scores(scored);
            pucg::make_correlator({noise<Sample>(3 * length), length, sps, paths})
                ->run(x.data(), count, scores.data());
        }
    }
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
        exercise_tools();
        std::printf("%s done\n", name.c_str());
    }
    return failures > 0;
}
