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
        for (int k = 0; k < count_; ++k)
            points_.set(
                k, {Real(layout.constellation[k].real()), Real(layout.constellation[k].imag())});
        power = points_.energy(count_) / Real(count_);
        for (int k = 0; k < count_; ++k) {
            Real nearest = S::infinity;
            for (int other = 0; other < count_; ++other)
                if (other != k)
                    nearest = std::min(nearest, (points_[k] - points_[other]).power());
            spacing_ = std::min(spacing_, std::sqrt(nearest));
            cell += nearest / Real(count_);
        }
        on_a_line = S::complex &&
                    points_.dot(points_, count_).power() > Real(0.99) * square(power * count_);
        for (int k = 0; k < count_; ++k)
            dimensions = square(points_[k].im) > 1e-12 * power ? 2 : dimensions;
        real_ = axis(points_.re);
        imaginary_ = S::complex ? axis(points_.im) : Axis{};
        grid_ = (real_.last + 1) * (imaginary_.last + 1) == Real(count_);
        for (int k = 0; grid_ && k < count_; ++k)
            grid_ = ((*this)(points_[k]) - points_[k]).power() < Real(1e-10) * power;
        const auto centred = [](const Axis& axis) {
            return axis.last <= 1 && 2 * axis.lowest + axis.last * axis.step == 0;
        };
        by_sign_ = grid_ && centred(real_) && centred(imaginary_);
    }

    template <class Part>
    PUCG_INLINE Number<Part, S::complex> operator()(Number<Part, S::complex> value) const {
        Number<Part, S::complex> found;
        with_rule([&](auto decide) PUCG_LAMBDA { found = decide(value); });
        return found;
    }
    // Calls body(decide) with the quickest rule that suits the points.
    template <class Body>
    PUCG_INLINE void with_rule(Body body) const {
        if (by_sign_)
            return body([corner = Scalar{real_.lowest, imaginary_.lowest}](auto value) PUCG_LAMBDA {
                return decltype(value){against_sign(corner.re, value.re),
                                       against_sign(corner.im, value.im)};
            });
        if (grid_)
            return body([re = real_, im = imaginary_](auto value) PUCG_LAMBDA {
                return decltype(value){level(value.re, re) * re.step + re.lowest,
                                       level(value.im, im) * im.step + im.lowest};
            });
        body([this](auto value) PUCG_LAMBDA {
            decltype(value.re) unused{};
            return this->search(value, unused);
        });
    }
    // A whole number below `count()` that differs for each point.
    PUCG_INLINE Vector number(Pack value) const {
        Vector found = level(value.re, real_) * (imaginary_.last + 1) + level(value.im, imaginary_);
        if (!grid_)
            search(value, found);
        return found;
    }

    struct Axis {
        Real lowest = 0, step = 0, per_step = 0, at_zero = 0, last = 0;
    };

    int count() const { return count_; }
    Scalar point(int k) const { return points_[k]; }
    bool is_grid() const { return grid_; }
    const Axis& real_axis() const { return real_; }
    const Axis& imaginary_axis() const { return imaginary_; }
    bool on_a_line = false; // as BPSK and PAM are, in a complex filter
    int dimensions = 1;     // 1 if all points are real
    Real power = 0;
    Real cell = 0; // the mean squared distance from a point to its nearest neighbour

private:
    Axis axis(const Real* values) const {
        const auto [lowest, highest] = std::minmax_element(values, values + count_);
        const Real last = std::round((*highest - *lowest) / spacing_);
        const Real step = last > 0 ? (*highest - *lowest) / last : spacing_;
        return {*lowest, step, 1 / step, -*lowest / step, last};
    }

    // A value that is not positive, with the sign of another.
    static PUCG_INLINE Real against_sign(Real negative, Real value) {
        return std::copysign(negative, value);
    }
    static PUCG_INLINE Vector against_sign(Real negative, Vector value) {
        return value < 0 ? S::splat(negative) : S::splat(-negative);
    }

    template <class Part>
    static PUCG_INLINE Part level(Part value, const Axis& axis) {
        Part level = value * axis.per_step + axis.at_zero;
        const Part last = axis.last - Part{};
        // Written so that a NaN lands on the grid too.
        level = level > 0 ? level : Part{};
        return S::round(level < last ? level : last);
    }

    template <class Part>
    PUCG_INLINE Number<Part, S::complex> search(Number<Part, S::complex> value,
                                                Part& number) const {
        Number<Part, S::complex> best;
        Part nearest = S::infinity - Part{};
        for (int k = 0; k < count_; ++k) {
            const Number<Part, S::complex> point{points_[k].re - Part{}, points_[k].im - Part{}};
            // |value - point|² less |value|², which would drown the difference for a large value.
            const Part distance = point.power() - Real(2) * point.inner(value);
            best = point.where(distance < nearest, best);
            number = distance < nearest ? Real(k) - Part{} : number;
            nearest = distance < nearest ? distance : nearest;
        }
        return best;
    }

    int count_;
    Array<Sample> points_;
    Real spacing_ = S::infinity;
    Axis real_, imaginary_;
    bool by_sign_ = false;
    bool grid_ = false; // rectangular QAM, PAM, BPSK or QPSK on the diagonals: no search
};

} // namespace
} // namespace pucg
