// Holds an adaptive filter's taps through a lull of the input, and says when it must start again.
// reference/guard.py explains each rule.
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

enum class Action {
    learn,
    skip,
    restart, // the statistics no longer describe the signal
    anchor,  // the statistics have lost precision, but the taps are good
    recover, // neither is good
};

template <class Sample>
class Guard {
    PUCG_TYPES(Sample);

public:
    explicit Guard(int taps)
        : size_(taps), window_length_(std::max(32, 3 * taps / 2)), gradient_(taps),
          window_gradient_(taps), total_gradient_(taps) {}

    void reset() {
        now_ = {};
        clear_evidence();
    }
    void clear() { reset(), doubt_ = 0; }
    void archive(Archive& archive) { archive(now_, doubt_, window_gradient_, total_gradient_); }

    // A learner that is robust to double talk copes with lulls and changes by itself.
    PUCG_INLINE Action judge(const Block<Sample>& block, Learner<Sample>& learner, bool robust) {
        const auto energy = [](View<Sample> values, int count) PUCG_LAMBDA {
            return count == 1 ? values[0].power() : values.energy(count);
        };
        const Line<Sample>& line = block.lines.forward;
        const double error = energy(block.errors, block.count);
        if (!std::isfinite(error))
            return start_again(Action::recover);
        now_.input += energy(line.arrived(), block.count * line.stride);
        if (now_.level == 0 && now_.input == 0)
            return doubt(), Action::skip;
        now_.target += energy(block.targets, block.count);
        now_.error += error;
        now_.filled += block.count;
        if (!robust && (now_.quiet || now_.suspect)) {
            learner.correlate(block, gradient_);
            window_gradient_.add(gradient_, {1}, size_);
        }
        if (now_.filled >= window_length_)
            return end_window(learner, line.stride, robust);
        return now_.quiet && !robust ? Action::skip : Action::learn;
    }

    // Of one output's new samples.
    double level() const { return now_.level; }
    // After silence or a surge, the taps may have been fitted to noise.
    bool doubts() const { return doubt_ > 0; }
    void doubt() { doubt_ = YOUTH; }

    Action start_again(Action action) {
        reset();
        events |= event::restart;
        return action;
    }

    std::uint8_t events = 0;

private:
    void clear_evidence() {
        window_gradient_.clear();
        total_gradient_.clear();
        now_.gradient_energy = 0;
    }

    bool error_is_predictable(double threshold) {
        double window = 0, total = 0;
        total_gradient_.assign(total_gradient_, Real(GRADIENT_DECAY), size_);
        total_gradient_.add(window_gradient_, {1}, size_);
        for (int i = 0; i < size_; ++i) {
            window += window_gradient_[i].wide().power();
            total += total_gradient_[i].wide().power();
        }
        window_gradient_.clear();
        now_.gradient_energy = square(GRADIENT_DECAY) * now_.gradient_energy + window;
        return total > threshold * now_.gradient_energy;
    }

    Action end_window(const Learner<Sample>& learner, int stride, bool robust) {
        const double input = now_.input / now_.filled, target = now_.target / now_.filled,
                     error = now_.error / now_.filled;
        now_.input = now_.target = now_.error = now_.filled = 0;
        const bool was_quiet = now_.quiet, was_suspect = now_.suspect;
        now_.quiet = input < LULL * now_.level;
        now_.suspect = !now_.quiet && error > RISEN_ERROR * now_.floor + 1e-10 * target;
        if (now_.quiet != was_quiet || now_.suspect != was_suspect)
            clear_evidence();

        if (doubt_ && error < target)
            --doubt_;
        if (now_.quiet) {
            doubt();
            if (!was_quiet)
                events |= event::lull;
            else if (!robust && error_is_predictable(PREDICTABLE_IN_LULL))
                return start_again(Action::restart);
            return robust ? Action::learn : Action::skip;
        }
        now_.strikes = !robust && error > 2 * target ? now_.strikes + 1 : 0;
        if (now_.strikes >= 2)
            return start_again(Action::recover);
        if (!robust && now_.suspect && was_suspect && error_is_predictable(PREDICTABLE))
            return start_again(Action::restart);
        if (learner.wound_up(input / stride))
            return start_again(Action::anchor);
        now_.level = std::max(input, WINDOW_DECAY * now_.level);
        now_.floor = std::min(error, now_.floor / WINDOW_DECAY);
        return Action::learn;
    }

    const int size_, window_length_;
    struct {
        double input = 0, target = 0, error = 0;
        double level = 0, floor = std::numeric_limits<double>::infinity(), gradient_energy = 0;
        int filled = 0, strikes = -1;
        bool quiet = false, suspect = false;
    } now_;
    int doubt_ = 0; // windows in which the taps have yet to reduce the error
    Array<Sample> gradient_, window_gradient_, total_gradient_;
};

} // namespace
} // namespace pucg
