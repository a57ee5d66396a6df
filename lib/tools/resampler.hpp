// The interpolator on its own, for front ends and transmitters.
#pragma once

#include "sync/interpolator.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class ResamplerLoop final : public Resampler {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);

public:
    explicit ResamplerLoop(const Pulse& pulse) : interpolator_(pulse) {}

    void run(const Sample* input, std::int64_t first, std::int64_t step, Sample* output,
             std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            S::write(output + at, interpolator_.read(input, first + at * step, step, some), some);
        });
    }

private:
    Interpolator<Sample> interpolator_;
};

} // namespace
} // namespace pucg
