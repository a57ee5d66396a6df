// Recursive least squares in Potter's square-root form, P = S S^H, which rounding cannot make
// indefinite. û stands on both sides of the update.
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Rls : public SampleLearner<Sample, Rls<Sample>> {
    PUCG_TYPES(Sample);

public:
    explicit Rls(const Lines<Sample>& lines)
        : SampleLearner<Sample, Rls>(lines), root_(lines.taps), f_(lines.taps),
          direction_(lines.taps) {}

    void archive_statistics(Archive& archive) { archive(root_, scale_); }
    // P grows without limit in directions that the input does not excite.
    bool wound_up(double power) const override {
        return this->started_ &&
               root_.energy() * square(scale_.value) * power > WOUND_UP * this->size_;
    }

    void start(const Block<Sample>&, Real power, View<Sample>) {
        scale_ = {};
        root_.clear();
        root_.add_to_diagonal(1 / std::sqrt(power * Real(this->weight_ + 0.01 * this->size_)));
    }

    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const int size = this->size_;
        const View<Sample> f = f_, direction = direction_;
        root_.multiply(u, this->selector_.choice(), f);
        for (int i = 0; i < size; i += lanes)
            f.store(i, f.load(i).conj());
        const Real forgetting = Real(this->settings_.forgetting / (scale_.value * scale_.value));
        const Real denominator = forgetting + f.inner(f, size);
        root_.multiply_transposed(f, direction);
        w.add(direction, block.errors[0].scaled(1 / denominator), size);
        root_.add_outer(f, direction, -1 / (denominator + std::sqrt(denominator * forgetting)),
                        root_.all());
        scale_.multiply(1 / std::sqrt(this->settings_.forgetting), root_);
    }

private:
    Matrix<Sample> root_; // S^T
    Array<Sample> f_, direction_;
    RunningScale scale_;
};

template <>
struct LearnerEntry<int(Method::rls)> : Enter<Rls> {};

} // namespace
} // namespace pucg
