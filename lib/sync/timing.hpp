// The timing error detector, and the taps' group delay.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

inline double timing_slope(const Layout& layout) {
    return layout.offset ? QUADRATURE_SLOPE : TIMING_SLOPE;
}

template <class Sample>
class TimingDetector {
    PUCG_TYPES(Sample);

public:
    explicit TimingDetector(const Layout& layout)
        : taps_(layout.forward_taps * layout.inputs), plain_(taps_), levered_(taps_),
          places_(taps_), slope_(timing_slope(layout)),
          turn_{Real(std::cos(two_pi * layout.turn)), Real(std::sin(two_pi * layout.turn))} {
        for (int i = 0; i < taps_; ++i)
            places_.re[i] = Real(i / layout.inputs) / Real(layout.sps) - Real(layout.delay);
    }

    // The interval's timing error, in symbols times their power. `forward` is what the forward
    // taps gave, and its slope is compared with the error.
    double lag(View<Sample> symbols, View<Sample> targets, View<Sample> forward) const {
        Vector sum{};
        for (int i = 1; i < FRAME - 1; i += lanes) {
            const Vector lags =
                (symbols.load(i) - targets.load(i))
                    .inner(forward.load(i + 1) * turn_ - forward.load(i - 1) * turn_.conj());
            sum += S::first(FRAME - 1 - i) ? lags : Vector{};
        }
        return S::total(sum) / (slope_ * (FRAME - 2));
    }

    // The taps' group delay in symbols, over the last `count` outputs; NaN if it is not clear.
    double place(const Line<Sample>& line, View<Sample> taps, int count) {
        plain_.copy(taps, taps_);
        for (int i = 0; i < taps_; i += lanes)
            levered_.store(i, plain_.load(i).scaled(places_.load(i).re));
        Vector energies{}, moments{}, spreads{};
        for (int age = count - 1; age >= 0; age -= lanes) {
            const Pack output = line.filter(plain_, age), levered = line.filter(levered_, age);
            energies += output.power(), moments += output.inner(levered),
                spreads += levered.power();
        }
        const double place = S::total(moments) / S::total(energies);
        return S::total(spreads) / S::total(energies) - square(place) < WIDEST_SPREAD ? place : NAN;
    }

private:
    const int taps_;
    Array<Sample> plain_, levered_;
    Array<Real> places_; // in symbols from the decision delay
    const double slope_;
    const Scalar turn_;
};

} // namespace
} // namespace pucg
