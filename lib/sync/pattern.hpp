// Tells data from a tone or an idle pattern. reference/pattern.py explains it.
#pragma once

#include "adapt/lines.hpp"
#include "sync/slicer.hpp"

namespace pucg {
namespace {

template <class Sample>
class PatternDetector {
    PUCG_TYPES(Sample);
    static constexpr int window = 32;
    typedef std::int8_t Bytes
        __attribute__((vector_size(vector_bytes < 32 ? 16 : 32), aligned(1), may_alias));

public:
    explicit PatternDetector(const Slicer<Sample>& slicer) : slicer_(slicer) {
        const double bins = std::min(64, slicer.count());
        least_variety_ = VARIETY * bins * (1 - std::pow(1 - 1 / bins, window));
    }

    void reset() { std::fill_n(numbers_, window + FRAME, 0); }
    void archive(Archive& archive) { archive(numbers_); }

    // From the decisions of an update interval.
    PUCG_INLINE bool looks_like_data(View<Sample> targets) {
        std::int8_t* const numbers = numbers_;
        std::copy_n(numbers + FRAME, window, numbers);
        for (int i = 0; i < FRAME; i += lanes) {
            const auto whole =
                __builtin_convertvector(slicer_.number(targets.load(i)), typename S::Mask);
            for (int k = 0; k < lanes; ++k)
                numbers[window + i + k] = std::int8_t(whole[k]);
        }
        std::uint64_t present = 0;
        constexpr int vectors = FRAME / sizeof(Bytes);
        Bytes matches[vectors] = {};
#pragma GCC unroll 4
        for (int k = 0; k < window; ++k) {
            const std::int8_t number = numbers[FRAME + k];
            present |= std::uint64_t{1} << (number & 63);
            PUCG_UNROLL
            for (int v = 0; v < vectors; ++v) // lags of 64 down to 1
                matches[v] -= reinterpret_cast<const Bytes*>(numbers + k)[v] == number;
        }
        std::uint64_t words[FRAME / 8], repeats = 0;
        for (Bytes& some : matches)
            some = some >= REPEATS;
        std::memcpy(words, matches, sizeof words);
        for (const std::uint64_t word : words)
            repeats |= word;
        return !repeats && __builtin_popcountll(present) > least_variety_;
    }

private:
    const Slicer<Sample>& slicer_;
    double least_variety_;
    std::int8_t numbers_[window + FRAME] = {};
};

} // namespace
} // namespace pucg
