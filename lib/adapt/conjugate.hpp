// Conjugate-gradient steps on A w = b, for any A that can multiply a vector.
#pragma once

#include "simd/arrays.hpp"

namespace pucg {
namespace {

template <class Sample>
class ConjugateSteps {
    PUCG_TYPES(Sample);

public:
    explicit ConjugateSteps(int size)
        : residual(size), direction(size), size_(size), p_(size), q_(size) {}

    // The next direction owes nothing to the last.
    void turn() { curvature_ = 0; }
    void clear() {
        residual.clear();
        p_.clear();
        q_.clear();
        turn();
    }
    void archive(Archive& archive) { archive(residual, p_, q_, curvature_); }

    // An exact line search, which cannot climb, along `direction` made conjugate to the last step.
    // multiply(p, q) sets q = A p, and may thin p first. Returns the fall in the cost.
    template <bool RealSteps = false, class Multiply>
    PUCG_INLINE Real step(View<Sample> w, Multiply multiply) {
        const View<Sample> g = residual, p = p_, q = q_, z = direction;
        const auto product = [&](View<Sample> a, View<Sample> b) PUCG_LAMBDA {
            return RealSteps ? Scalar{a.inner(b, size_)} : a.conj_dot(b, size_);
        };
        const Scalar beta = product(q, z).scaled(curvature_ > 0 ? -1 / curvature_ : 0);
        for (int i = 0; i < size_; i += lanes)
            p.store(i, z.load(i).plus(p.load(i), beta));
        multiply(p, q);
        curvature_ = p.inner(q, size_);
        const Scalar alpha = product(p, g).scaled(curvature_ > 0 ? 1 / curvature_ : 0);
        w.add(p, alpha, size_);
        g.add(q, -alpha, size_);
        return alpha.power() * curvature_;
    }

    Array<Sample> residual, direction;

private:
    const int size_;
    Array<Sample> p_, q_;
    Real curvature_ = 0;
};

} // namespace
} // namespace pucg
