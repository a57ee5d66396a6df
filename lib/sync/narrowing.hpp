// An adaptive loop bandwidth: it narrows with time, and widens while the loop lags.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

// The pole, in radians an update, of a critically damped loop with this noise bandwidth.
constexpr double pole_for(double bandwidth, int interval, int order) {
    return bandwidth * interval / (order == 1 ? 1.0 / 4 : order == 2 ? 5.0 / 8 : 33.0 / 32);
}

struct Narrowing {
    double pole = 0, mean = 0;

    // `power` is that of the mean error, and `variance` is what noise gives a single error.
    PUCG_INLINE static bool lags(double power, double variance, double threshold = LAG_VARIANCES) {
        return power * (2 * LAG_UPDATES - 1) > threshold * variance;
    }
    PUCG_INLINE void adjust(bool lagging, double narrowest, double widest) {
        const double narrower = pole * (1 - std::min(NARROWING * pole, 0.02));
        pole =
            lagging ? std::clamp(pole * WIDEN, narrowest, widest) : std::max(narrower, narrowest);
    }
    PUCG_INLINE void update(double error, double variance, double narrowest, double widest) {
        mean += (error - mean) * (1.0 / LAG_UPDATES);
        adjust(lags(mean * mean, variance), narrowest, widest);
    }
};

} // namespace
} // namespace pucg
