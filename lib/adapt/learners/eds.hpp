// Euclidean direction search: one Gauss-Seidel sweep on Q w = r a sample.
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Eds : public SampleLearner<Sample, Eds<Sample>> {
    PUCG_TYPES(Sample);

public:
    explicit Eds(const Lines<Sample>& lines)
        : SampleLearner<Sample, Eds>(lines), q_(lines.taps), r_(lines.taps), residual_(lines.taps) {
    }

    void archive_statistics(Archive& archive) { archive(q_, r_, scale_); }

    void start(const Block<Sample>&, Real power, View<Sample> w) {
        const Real prior = power * Real(this->weight_);
        scale_ = {};
        q_.clear();
        q_.add_to_diagonal(prior);
        r_.assign(w, prior, this->size_);
    }

    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const int size = this->size_;
        const View<Sample> r = r_, residual = residual_;
        const Real forgetting = Real(this->settings_.forgetting);
        scale_.multiply(this->settings_.forgetting, q_);
        const Real per_scale = Real(1 / scale_.value);
        q_.add_outer_and_multiply(u, per_scale, this->selector_.choice(), w,
                                  [=](int i, Pack product)
                                      PUCG_LAMBDA { residual.store(i, product); });
        for (int i = 0; i < size; i += lanes) {
            const Pack next = r.load(i).scaled(forgetting).plus(u.load(i).conj(), block.targets[0]);
            r.store(i, next);
            residual.store(i, next.scaled(per_scale) - residual.load(i));
        }
        for (int j = 0; j < size; ++j) {
            const Real diagonal = q_.at(j, j).re;
            const Scalar move = residual[j].scaled(diagonal > 0 ? 1 / diagonal : 0);
            w.set(j, w[j] + move);
            const auto column = q_.column(j);
            // The sweep does not come back to earlier entries.
            for (int i = j - j % lanes; i < size; i += lanes)
                residual.store(i, residual.load(i).plus(column.load(i), -move));
        }
    }

private:
    Matrix<Sample> q_;
    Array<Sample> r_, residual_;
    RunningScale scale_;
};

template <>
struct LearnerEntry<int(Method::eds)> : Enter<Eds> {};

} // namespace
} // namespace pucg
