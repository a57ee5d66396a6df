// Nearest constellation point, for one symbol or a vector of them.
#pragma once

#include "simd/arrays.hpp"

#include <pucg/engine.hpp>

namespace pucg {
namespace {

template <class Sample>
class Slicer {
    PUCG_TYPES(Sample);

public:
    explicit Slicer(const Layout& layout)
        : count_(static_cast<int>(layout.constellation.size())), points_(count_) {
        if (count_ == 0)
            return;
        for (int k = 0; k < count_; ++k)
            points_.set(
                k, {Real(layout.constellation[k].real()), Real(layout.constellation[k].imag())});
        power = points_.energy(count_) / Real(count_);
        for (int k = 0; k < count_; ++k)
            for (int other = 0; other < k; ++other)
                spacing = std::min(spacing, std::sqrt((points_[k] - points_[other]).power()));
        real_ = axis(points_.re);
        imaginary_ = S::complex ? axis(points_.im) : Axis{};
        grid_ = (real_.last + 1) * (imaginary_.last + 1) == Real(count_);
        for (int k = 0; grid_ && k < count_; ++k)
            grid_ = ((*this)(points_[k]) - points_[k]).power() < Real(1e-10) * power;
    }

    template <class Part>
    PUCG_INLINE Number<Part, S::complex> operator()(Number<Part, S::complex> value) const {
        if (grid_)
            return {snap(value.re, real_), snap(value.im, imaginary_)};
        Number<Part, S::complex> best;
        Part nearest = S::infinity - Part{};
        for (int k = 0; k < count_; ++k) {
            const Number<Part, S::complex> point{points_[k].re - Part{}, points_[k].im - Part{}};
            // |value - point|² less |value|², which would drown the difference for a large value.
            const Part distance = point.power() - Real(2) * point.inner(value);
            best = point.where(distance < nearest, best);
            nearest = distance < nearest ? distance : nearest;
        }
        return best;
    }

    // A step down Godard's cost (|y|² - power)², which lands on the circle from near it.
    PUCG_INLINE Scalar towards_circle(Scalar value) const {
        return value.scaled(std::max(Real(0.25), Real(1.5) - value.power() / (2 * power)));
    }

    bool empty() const { return count_ == 0; }
    Real power = 0, spacing = S::infinity;

private:
    struct Axis {
        Real lowest = 0, step = 0, per_step = 0, last = 0;
    };

    Axis axis(const Real* values) const {
        const auto [lowest, highest] = std::minmax_element(values, values + count_);
        const Real last = std::round((*highest - *lowest) / spacing);
        const Real step = last > 0 ? (*highest - *lowest) / last : spacing;
        return {*lowest, step, 1 / step, last};
    }

    template <class Part>
    static PUCG_INLINE Part snap(Part value, const Axis& axis) {
        Part level = (value - axis.lowest) * axis.per_step;
        const Part last = axis.last - Part{};
        // Written so that a NaN lands on the grid too.
        level = level > 0 ? level : Part{};
        level = level < last ? level : last;
        return S::round(level) * axis.step + axis.lowest;
    }

    int count_;
    Array<Sample> points_;
    Axis real_, imaginary_;
    bool grid_ = false; // rectangular QAM, PAM, BPSK or QPSK on the diagonals: no search
};

} // namespace
} // namespace pucg
