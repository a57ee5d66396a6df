// The interpolator on its own, for front ends and transmitters.
#pragma once

#include "sync/interpolator.hpp"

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
        for (std::size_t k = 0; k < count; k += lanes, first += lanes * step) {
            const int some = int(std::min<std::size_t>(lanes, count - k));
            S::write(output + k, interpolator_.read(input, first, step, some), some);
        }
    }

private:
    Interpolator<Sample> interpolator_;
};

} // namespace
} // namespace pucg
