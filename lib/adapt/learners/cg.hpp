// The paper's partial-update conjugate gradient (eq. 11-20).
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Cg : public SampleLearner<Sample, Cg<Sample>> {
    PUCG_TYPES(Sample);

public:
    explicit Cg(const Lines<Sample>& lines)
        : SampleLearner<Sample, Cg>(lines), r_(lines.taps), g_(lines.taps), p_(lines.taps),
          q_(lines.taps) {}

    void archive_statistics(Archive& archive) { archive(r_, g_, p_, scale_, unit_); }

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
    static constexpr int short_size = 32;

    // Each sum over the taps leaves the processor waiting, so a short R is updated after the
    // product and fills the wait. Its share of the product is added by hand.
    template <int Size>
    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const int size = Size ? Size : this->size_;
        const View<Sample> g = g_, p = p_, q = q_;
        const Real forgetting = Real(this->settings_.forgetting), step = Real(this->settings_.step);
        scale_.multiply(this->settings_.forgetting, r_);
        const Real per_scale = Real(1 / scale_.value), weight = unit_ * per_scale;
        const Scalar newest = u.dot(p, size).scaled(weight),
                     slope = p.conj_dot(g, size).scaled(step);
        const Real residual = g.inner(g, size), per_residual = residual > 0 ? 1 / residual : 0;
        const Scalar error = block.errors[0].scaled(unit_);

        Vector curvatures{};
        const auto take = [&](int i, Pack product) PUCG_LAMBDA {
            curvatures += p.load(i).inner(product);
            q.store(i, product);
        };
        if constexpr (Size > 0)
            r_.template multiply<Size / lanes>(p, r_.all(), [&](int i, Pack product) PUCG_LAMBDA {
                take(i, product.plus(u.load(i).conj(), newest));
            });
        else
            r_.add_outer_and_multiply(u, weight, this->selector_.choice(), p, take);
        // q lacks the running scale, so alpha is kept in two forms.
        const Real curvature = S::total(curvatures);
        const Scalar along_q = slope.scaled(curvature > 0 ? -1 / curvature : 0);
        if constexpr (Size > 0)
            r_.template add_outer<Size / lanes>(u, u, weight, this->selector_.choice());
        const Scalar alpha = along_q.scaled(-per_scale);
        typename S::Sum change;
#pragma GCC unroll 4
        for (int i = 0; i < size; i += lanes) {
            const Pack old = g.load(i);
            const Pack next =
                old.scaled(forgetting).plus(u.load(i).conj(), error).plus(q.load(i), along_q);
            change.add(next - old, next);
            g.store(i, next);
            w.store(i, w.load(i).plus(p.load(i), alpha));
        }
        const Scalar beta = S::total(change.first_conjugated()).scaled(per_residual);
#pragma GCC unroll 4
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

template <>
struct LearnerEntry<int(Method::cg)> : Enter<Cg> {};

} // namespace
} // namespace pucg
