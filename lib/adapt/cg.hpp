// The paper's partial-update conjugate gradient (eq. 11-20).
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Cg : public SampleLearner<Sample, Cg<Sample>> {
    PUCG_TYPES(Sample);

public:
    explicit Cg(int taps)
        : SampleLearner<Sample, Cg>(taps), r_(taps), g_(taps), p_(taps), q_(taps) {}

    void start(const Block<Sample>& block, Real power, View<Sample>) {
        unit_ = 1 / power;
        scale_ = {};
        r_.clear();
        r_.add_to_diagonal(Real(this->weight_));
        for (int i = 0; i < this->size_; i += lanes)
            g_.store(i, block.u.load(i).conj() * block.errors[0].scaled(unit_));
        p_.assign(g_, 1, this->size_);
    }

    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        // At 30 taps, loop and call overheads would cost as much as the arithmetic.
        if (S::padded(this->size_) == short_size)
            update<short_size>(block, u, w);
        else
            update<0>(block, u, w);
    }

private:
    static constexpr int short_size = 2 * lanes;

    template <int Size>
    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const int size = Size ? Size : this->size_;
        const View<Sample> g = g_, p = p_, q = q_;
        const Real forgetting = Real(this->settings_.forgetting);
        scale_.multiply(this->settings_.forgetting, r_);
        const Real per_scale = Real(1 / scale_.value);
        if constexpr (Size > 0)
            r_.template fused_strip<1, Size / lanes>(0, false, u, unit_ * per_scale,
                                                     this->selector_.choice(), p, q);
        else
            r_.add_outer_and_multiply(u, unit_ * per_scale, this->selector_.choice(), p, q);
        this->selector_.prepare_next(block);

        // q lacks the running scale, so alpha is kept in two forms.
        const Real curvature = p.inner(q, size);
        const Scalar slope = p.conj_dot(g, size).scaled(Real(this->settings_.step));
        const Scalar along_q = slope.scaled(curvature > 0 ? -1 / curvature : 0);
        const Scalar alpha = along_q.scaled(-per_scale), error = block.errors[0].scaled(unit_);
        const Real residual = g.inner(g, size);
        typename S::Sum change;
        for (int i = 0; i < size; i += lanes) {
            const Pack old = g.load(i);
            const Pack next =
                old.scaled(forgetting).plus(u.load(i).conj(), error).plus(q.load(i), along_q);
            change.add(next - old, next);
            g.store(i, next);
            w.store(i, w.load(i).plus(p.load(i), alpha));
        }
        const Scalar beta =
            S::total(change.first_conjugated()).scaled(residual > 0 ? 1 / residual : 0);
        for (int i = 0; i < size; i += lanes)
            p.store(i, g.load(i).plus(p.load(i), beta));
    }

    Matrix<Sample> r_;
    Array<Sample> g_, p_, q_;
    RunningScale scale_;
    // R, g and p are kept in units of the first regressor's power. That changes no tap, and keeps
    // p^H R p, which goes as the sixth power of the level, inside single precision.
    Real unit_ = 1;
};

} // namespace
} // namespace pucg
