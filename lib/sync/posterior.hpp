// Soft decisions. reference/posterior.py has the equations.
#pragma once

#include "simd/logarithm.hpp"
#include "sync/slicer.hpp"

namespace pucg {
namespace {

template <class Sample>
class Posterior {
    PUCG_TYPES(Sample);

public:
    struct Model {
        Real gain = 1, variance = 1; // of the noise, in each dimension
    };
    struct Belief {
        Pack mean;
        Vector power{}, log_likelihood{};
    };

    explicit Posterior(const Slicer<Sample>& slicer) : slicer_(slicer) {}

    // Of a symbol that is known to be `point`.
    static PUCG_INLINE Belief given(Pack y, Pack point, Model model) {
        return {point, point.power(),
                (y - point.scaled(model.gain)).power() * (Real(-0.5) / model.variance)};
    }

    // The likelihood is worked out only if the caller uses it.
    PUCG_INLINE Belief operator()(Pack y, Model model) const {
        if (!slicer_.is_grid())
            return over(y, model, slicer_.count(),
                        [&](int k) PUCG_LAMBDA { return slicer_.point(k); });
        // On a grid, the two axes are independent.
        const auto along = [&](Vector part, const auto& axis) PUCG_LAMBDA {
            return over(Number<Vector, false>{part}, model, int(axis.last) + 1,
                        [&](int k) PUCG_LAMBDA {
                            return Number<Real, false>{axis.lowest + Real(k) * axis.step};
                        });
        };
        const Belief re = along(y.re, slicer_.real_axis());
        if (slicer_.dimensions == 1)
            return re;
        const Belief im = along(y.im, slicer_.imaginary_axis());
        return {
            {re.mean.re, im.mean.re}, re.power + im.power, re.log_likelihood + im.log_likelihood};
    }

private:
    template <class Values, class Points>
    static PUCG_INLINE Belief over(Values y, Model model, int count, Points points) {
        const Real per_variance = Real(0.5) / model.variance;
        const auto exponent = [&](int k) PUCG_LAMBDA {
            const auto point = points(k).scaled(model.gain);
            return (y - Values{S::splat(point.re), S::splat(point.im)}).power() * -per_variance;
        };
        Vector top = exponent(0), total{}, power{};
        for (int k = 1; k < count; ++k)
            top = S::larger(exponent(k), top);
        Pack mean;
        for (int k = 0; k < count; ++k) {
            // A NaN takes the second, so that all points are then as likely.
            const Vector weight = exp(S::larger(exponent(k) - top, S::splat(-60)));
            total += weight, power += weight * points(k).power();
            mean.re += weight * points(k).re, mean.im += weight * points(k).im;
        }
        const Vector share = 1 / total;
        return {mean.scaled(share), power * share, top + log(total * (1 / Real(count)))};
    }

    static PUCG_INLINE Vector exp(Vector x) {
        if constexpr (std::is_same_v<Real, float>)
            return exponential(x);
        for (int k = 0; k < lanes; ++k)
            x[k] = std::exp(x[k]);
        return x;
    }
    static PUCG_INLINE Vector log(Vector x) {
        if constexpr (std::is_same_v<Real, float>)
            return logarithm(x);
        for (int k = 0; k < lanes; ++k)
            x[k] = std::log(x[k]);
        return x;
    }

    const Slicer<Sample>& slicer_;
};

} // namespace
} // namespace pucg
