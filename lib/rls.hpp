// Recursive least squares, with û on both sides of the update of the inverse.
#pragma once

#include "learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Rls : public SampleLearner<Sample, Rls<Sample>> {
    PUCG_TYPES(Sample);

public:
    explicit Rls(int taps) : SampleLearner<Sample, Rls>(taps), inverse_(taps), gain_(taps) {}

    void start(const Block<Sample>&, Real power, View<Sample>) {
        scale_ = {};
        inverse_.clear();
        inverse_.add_to_diagonal(1 / (power * Real(std::max(this->weight_, 0.01))));
    }

    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const int size = this->size_;
        const View<Sample> gain = gain_;
        // The matrix holds conj(P), so gain = conj(P conj(û)) comes from û as it is.
        inverse_.multiply(u, this->selector_.choice(), gain);
        const Real denominator =
            Real(this->settings_.forgetting / scale_.value) + u.inner(gain, size);
        const Scalar step = block.errors[0].scaled(1 / denominator);
        for (int i = 0; i < size; i += lanes) {
            const Pack direction = gain.load(i).conj();
            w.store(i, w.load(i).plus(direction, step));
            gain.store(i, direction);
        }
        inverse_.add_outer(gain, -1 / denominator);
        // Asymmetry grows as fast as the scale does, and would in the end blow the filter up.
        if (scale_.multiply(1 / this->settings_.forgetting, inverse_))
            inverse_.make_hermitian();
    }

private:
    Matrix<Sample> inverse_;
    Array<Sample> gain_;
    RunningScale scale_;
};

} // namespace
} // namespace pucg
