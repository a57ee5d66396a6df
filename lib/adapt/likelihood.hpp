// The one test by which a canceller chooses between outputs. See reference/likelihood.py.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

struct SequentialTest {
    double score = 0;

    // From the error energies that each left in a group.
    PUCG_INLINE void add(double usual, double proposed) {
        if (usual + proposed == 0)
            return;
        // About GROUP log(usual / proposed), but bounded.
        const double evidence =
            std::isfinite(proposed) ? (usual - proposed) / (usual + proposed) : -1;
        score = std::clamp(score + 2 * GROUP * (evidence == evidence ? evidence : 1), TEST_FLOOR,
                           TEST_CEILING);
    }
    bool accepted() const { return score == TEST_CEILING; }
    bool rejected() const { return score == TEST_FLOOR; }
    // How much of the proposed output to use, if it fades in from this score on.
    double share(double from) const { return std::clamp((score - from) / TEST_FADE, 0.0, 1.0); }
};

// No test can answer within a sample, so this covers the moment at which a path jumps.
template <class Sample>
struct Limiter {
    PUCG_TYPES(Sample);
    Real peak = 0;

    // What to subtract from d.
    PUCG_INLINE Pack limited(Pack desired, Pack estimates) const {
        const Pack left = desired - estimates;
        const Vector limit = S::larger(desired.power(), S::splat(peak)) * Real(PEAK_LIMIT);
        if (__builtin_expect(!S::below(limit, left.power()), 1))
            return estimates;
        return (desired - left.scaled(S::root(limit / left.power())))
            .where(limit < left.power(), estimates);
    }
    PUCG_INLINE void end_group(View<Sample> desired) {
        Vector peaks = S::splat(peak * Real(PEAK_DECAY));
        for (int i = 0; i < GROUP; i += lanes)
            peaks = S::larger(desired.load(i).power(), peaks);
        peak = S::largest(peaks);
    }
};

} // namespace
} // namespace pucg
