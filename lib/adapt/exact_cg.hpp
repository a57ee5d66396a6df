// Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned.
#pragma once

#include "adapt/covariance.hpp"
#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class ExactCg : public Learner<Sample> {
    PUCG_TYPES(Sample);
    using Learner<Sample>::size_;
    using Learner<Sample>::settings_;
    using Learner<Sample>::selector_;

public:
    explicit ExactCg(const Lines<Sample>& lines)
        : Learner<Sample>(lines.taps), covariance_(lines), r_(size_), g_(size_), p_(size_),
          q_(size_), z_(size_) {}

    // Short while the estimate still moves fast, then a sixteenth of the data that it rests on.
    int block_length() const override {
        const double age = this->started_ ? age_ : this->weight_;
        const double memory = 1 / std::max(1 - settings_.forgetting, 1e-12);
        const double young = age < 4 * size_ ? size_ / 32.0 : age / 16;
        const int most =
            std::min(settings_.interval ? settings_.interval : max_taps * 2, longest_block(size_));
        const int length = static_cast<int>(std::min(young, memory / 16 + 0.5));
        // Powers of two and multiples of 16 keep step with the vectors and the carrier loop.
        const int even = length >= 16 ? (length + 8) / 16 * 16
                                      : (length >= 8   ? 8
                                         : length >= 4 ? 4
                                         : length >= 2 ? 2
                                                       : 1);
        return std::min(even, most);
    }

    void learn(const Block<Sample>& block, View<Sample> taps) override {
        if (!this->started_)
            clear();
        const Real decay = decay_over(block.count);
        if (block.count == 1) {
            r_.scale(decay);
            r_.add_outer(block.u, block.u, 1);
        } else {
            covariance_.add(block, decay, r_);
        }
        block.correlate_errors(z_);
        for (int i = 0; i < size_; i += lanes)
            g_.store(i, g_.load(i).scaled(decay) + z_.load(i));

        const Real power = r_.trace() / Real(size_);
        if (power == 0)
            return;
        if (!this->started_)
            r_.add_to_diagonal(power * Real(this->weight_ / block.count));
        this->started_ = true;
        age_ += block.count;
        peak_ = std::max(power, peak_ * std::sqrt(decay));
        const Real worthwhile = block.errors.energy(block.count) / (age_ > 4 * size_ ? 8 : 1);
        const int steps = std::min(block.count, selector_.period());
        // One round is enough unless the solution has just moved far. While the data are few,
        // stopping early keeps the taps from fitting noise.
        const int rounds = steps == selector_.period() && age_ > 2 * size_ ? 8 : 1;
        for (int round = 0; round < rounds; ++round) {
            Real gain = 0;
            for (int k = 0; k < steps; ++k)
                gain += step(taps);
            if (!(gain > worthwhile))
                break;
        }
    }

private:
    void clear() {
        r_.clear();
        g_.clear();
        p_.clear();
        q_.clear();
        age_ = this->weight_;
        peak_ = curvature_ = 0;
    }

    Real decay_over(int count) {
        if (count != decay_count_ || settings_.forgetting != decay_base_) {
            decay_count_ = count;
            decay_base_ = settings_.forgetting;
            decay_ = Real(std::pow(decay_base_, count));
        }
        return decay_;
    }

    // Returns the fall in the cost.
    Real step(View<Sample> w) {
        const View<Sample> g = g_, p = p_, q = q_, z = z_;
        // In units of taps, so that no product below leaves single precision.
        z.assign(g, 1 / peak_, size_);
        if (!selector_.choose(z))
            return 0;
        if (selector_.partial())
            selector_.thin(z, z);
        const Scalar beta = q.conj_dot(z, size_).scaled(curvature_ > 0 ? -1 / curvature_ : 0);
        for (int i = 0; i < size_; i += lanes)
            p.store(i, z.load(i).plus(p.load(i), beta));
        if (selector_.partial())
            selector_.thin(p, p);
        r_.multiply(p, selector_.choice(), q);
        q.add(p, {Real(settings_.loading) * peak_}, size_);
        curvature_ = p.inner(q, size_);
        const Scalar alpha = p.conj_dot(g, size_).scaled(curvature_ > 0 ? 1 / curvature_ : 0);
        w.add(p, alpha, size_);
        g.add(q, -alpha, size_);
        return alpha.power() * curvature_;
    }

    Covariance<Sample> covariance_;
    Matrix<Sample> r_;
    Array<Sample> g_, p_, q_, z_;
    double age_ = 0, decay_base_ = 0;
    int decay_count_ = 0;
    Real decay_ = 1, peak_ = 0, curvature_ = 0;
};

} // namespace
} // namespace pucg
