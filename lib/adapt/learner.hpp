// What every algorithm provides. A learner sees its regressors only through a Block.
#pragma once

#include "adapt/memory.hpp"
#include "adapt/selector.hpp"

namespace pucg {
namespace {

// A learner enters itself as LearnerEntry<int(Method)>, deriving from Enter.
template <int Number>
struct LearnerEntry;
template <template <class> class Class>
struct Enter {
    template <class Sample>
    using Type = Class<Sample>;
};

template <class Sample>
class Learner {
    PUCG_TYPES(Sample);

public:
    explicit Learner(const Lines<Sample>& lines) : size_(lines.taps) {}
    virtual ~Learner() = default;

    // A canceller's learner must be robust to other signals in its target (double talk).
    virtual void configure(const Algorithm& settings, bool robust) = 0;
    // Forgets the statistics; the present taps count as much as `weight` samples.
    virtual void restart(double weight) = 0;
    virtual void archive(Archive& archive) = 0;

    // Outputs to make with the present taps before the next call of learn; 0 for each on its own.
    virtual int block_length() const { return 0; }
    virtual void learn(const Block<Sample>& block, View<Sample> taps) = 0;
    // gradient = Σ conj(u) e over the block.
    virtual void correlate(const Block<Sample>& block, View<Sample> gradient) {
        const Correlation<Sample> job = block.with_errors(gradient);
        block.lines.template correlate<1>(block.count, &job);
    }

    // Whether the system is time-varying: lately too quick for a long memory.
    virtual bool hurried() const { return false; }
    // Whether the errors have lately kept pointing the way that the taps move.
    bool lagging() const { return tuned_ && tuned_->lagging(); }
    // A fresh fit has been tried, so only new errors count.
    void heed() {
        if (tuned_)
            tuned_->heed();
    }
    // The taps have been moved, and count as the best for the statistics that there are.
    virtual void settle() {}
    // Whether the statistics are about to lose their precision, on input of this power.
    virtual bool wound_up(double /*power*/) const { return false; }

protected:
    const int size_;
    Memory* tuned_ = nullptr; // of a learner whose memory tunes itself
};

// An algorithm that learns at every sample, from the thinned regressor û.
template <class Sample, class Recursion>
class SampleLearner : public Learner<Sample> {
    PUCG_TYPES(Sample);

public:
    explicit SampleLearner(const Lines<Sample>& lines)
        : Learner<Sample>(lines), selector_(lines.taps), thinned_(lines.taps) {}

    void configure(const Algorithm& settings, bool) final {
        settings_ = settings;
        if (settings_.forgetting == 0)
            settings_.forgetting = 1 - 1.0 / (FIXED_MEMORY * this->size_);
        selector_.configure(settings);
    }
    void restart(double weight) final {
        weight_ = weight;
        started_ = false;
        selector_.restart();
    }
    void archive(Archive& archive) final {
        archive(selector_, weight_, started_);
        static_cast<Recursion&>(*this).archive_statistics(archive);
    }

    void learn(const Block<Sample>& block, View<Sample> taps) final {
        auto& recursion = static_cast<Recursion&>(*this);
        if (!started_) {
            const Real power = block.u.energy(this->size_) / Real(this->size_);
            if (power == 0)
                return;
            recursion.start(block, power, taps);
            started_ = true;
        }
        if (!selector_.choose(block))
            return;
        View<Sample> thinned = block.u;
        if (selector_.partial)
            selector_.thin(block.u, thinned = thinned_);
        recursion.update(block, thinned, taps);
    }

protected:
    Algorithm settings_;
    Selector<Sample> selector_;
    double weight_ = 0;
    bool started_ = false;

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
