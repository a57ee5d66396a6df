// Takes off an offset and mixes down.
#pragma once

#include "simd/simd.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class MixerLoop final : public Mixer {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);

public:
    void mix(const Sample* input, Sample offset, const Sample* tone, Sample rotor, Sample* output,
             std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        const Pack offsets = S::splat(S::from_sample(offset));
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            const Pack turn = S::read(tone + at, some) * S::from_sample(rotor);
            S::write(output + at, (S::read(input + at, some) - offsets) * turn, some);
        });
    }

    std::pair<std::complex<double>, double> moments(const Sample* input,
                                                    std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        const Scalar mean = S::mean(input, count);
        const Pack means = S::splat(mean);
        Vector energy{};
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            energy += (S::read(input + at, some) - means).where(S::first(some)).power();
        });
        return {S::to_sample(mean), S::total(energy) / double(count)};
    }
};

} // namespace
} // namespace pucg
