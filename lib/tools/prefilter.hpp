// What the search for a training does to each sample before it correlates.
#pragma once

#include "simd/arrays.hpp"
#include "tuning.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class PrefilterLoop final : public Prefilter {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);

public:
    void fir(const Sample* input, const std::vector<Term>& terms, Sample* output,
             std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        constexpr int width = 4, some = width * lanes / 2;
        std::size_t at = 0;
        for (; at + some <= count; at += some)
            sum<width>(terms, output + at, [&](std::ptrdiff_t offset, int v) PUCG_LAMBDA {
                return S::load(reinterpret_cast<const float*>(input + at + offset) + v * lanes);
            });
        // The last outputs take the same arithmetic, so that none depends on where a call ends.
        for (; at < count; ++at) {
            Sample last[lanes / 2];
            sum<1>(terms, last, [&](std::ptrdiff_t offset, int) PUCG_LAMBDA {
                return Vector{input[at + offset].real(), input[at + offset].imag()};
            });
            output[at] = last[0];
        }
    }

    void despike(const Sample* input, std::size_t step, Sample* output,
                 std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        for (std::size_t k = 0; k < count; ++k)
            output[k] = input[k * step];
        if (count < 5)
            return;
        const Array<float> sizes(count);
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            const Pack x = S::read(output + at, some);
            S::store(sizes.re + at, S::larger(x.re, -x.re) + S::larger(x.im, -x.im));
        });
        S::for_vectors(count - 4, [&](std::size_t at, int some) PUCG_LAMBDA {
            const auto size = [&](int k) PUCG_LAMBDA { return S::load(sizes.re + at + k); };
            const Vector bound = float(tuning::SPIKE) * ((size(0) + size(1)) + (size(3) + size(4)));
            unsigned spikes = S::below(bound, size(2)) & ((1u << some) - 1);
            for (; spikes; spikes &= spikes - 1) {
                const std::size_t k = at + 2 + __builtin_ctz(spikes);
                output[k] = input[(k - 1) * step];
            }
        });
    }

private:
    // Real and imaginary parts alternate in these vectors, as they do in memory.
    template <int Width, class Samples>
    static PUCG_INLINE void sum(const std::vector<Term>& terms, Sample* to, Samples samples) {
        Vector by_real[Width] = {}, by_imaginary[Width] = {};
        for (const Term& term : terms) {
            PUCG_UNROLL
            for (int v = 0; v < Width; ++v) {
                const Vector x = samples(term.offset, v);
                by_real[v] += x * term.tap.real(), by_imaginary[v] += x * term.tap.imag();
            }
        }
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v) {
            const Vector z = by_imaginary[v];
            S::store(reinterpret_cast<float*>(to) + v * lanes,
                     by_real[v] + S::weave<0>(-S::pick<1, 2>(z, z), S::pick<0, 2>(z, z)));
        }
    }
};

} // namespace
} // namespace pucg
