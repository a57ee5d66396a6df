// What every algorithm provides.
#pragma once

#include "adapt/selector.hpp"

namespace pucg {
namespace {

// How many samples a tap the current taps count for when statistics restart around them.
constexpr int anchor_per_tap = 4;

template <class Sample>
class Learner {
    PUCG_TYPES(Sample);

public:
    explicit Learner(int taps) : size_(taps), selector_(taps) {}
    virtual ~Learner() = default;

    void configure(const Algorithm& settings) {
        settings_ = settings;
        if (settings_.forgetting == 0)
            settings_.forgetting = 1 - 1.0 / (32 * size_);
        selector_.configure(settings);
    }
    Method method() const { return settings_.method; }

    // Forgets the statistics; the present taps count as much as `weight` samples.
    void restart(double weight) {
        weight_ = weight;
        started_ = false;
        selector_.restart();
    }

    // Outputs to make with the present taps before the next call of learn.
    virtual int block_length() const { return 1; }
    virtual void learn(const Block<Sample>& block, View<Sample> taps) = 0;

protected:
    const int size_;
    Algorithm settings_;
    Selector<Sample> selector_;
    double weight_ = 0;
    bool started_ = false;
};

// An algorithm that learns at every sample, from the thinned regressor û.
template <class Sample, class Recursion>
class SampleLearner : public Learner<Sample> {
    PUCG_TYPES(Sample);

public:
    explicit SampleLearner(int taps) : Learner<Sample>(taps), thinned_(taps) {}

    void learn(const Block<Sample>& block, View<Sample> taps) final {
        auto& recursion = static_cast<Recursion&>(*this);
        if (!this->started_) {
            const Real power = block.u.energy(this->size_) / Real(this->size_);
            if (power == 0)
                return;
            recursion.start(block, power, taps);
            this->started_ = true;
        }
        if (!this->selector_.choose(block))
            return;
        View<Sample> thinned = block.u;
        if (this->selector_.partial())
            this->selector_.thin(block.u, thinned = thinned_);
        recursion.update(block, thinned, taps);
        this->selector_.prepare_next(block);
    }

private:
    Array<Sample> thinned_;
};

// Forgetting as one running factor: the true matrix is `value` times the stored one.
struct RunningScale {
    double value = 1;

    template <class Sample>
    PUCG_INLINE void multiply(double factor, Matrix<Sample>& matrix) {
        value *= factor;
        if (value < 1.0 / 256 || value > 256)
            matrix.scale(static_cast<typename Simd<Sample>::Real>(std::exchange(value, 1)));
    }
};

} // namespace
} // namespace pucg
