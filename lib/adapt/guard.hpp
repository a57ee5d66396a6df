// Decides which blocks an algorithm may learn from, and when it must start again.
// python/pucg/reference/guard.py is the same logic, and explains each rule and constant.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

enum class Action {
    learn,
    skip,
    restart, // the statistics no longer describe the signal
    recover, // neither do the taps
};

template <class Sample>
class Guard {
    PUCG_TYPES(Sample);

public:
    struct Energies {
        double input = 0, target = 0, error = 0;
    };

    explicit Guard(const Lines<Sample>& lines)
        : size_(lines.taps), span_(lines.forward.taps / lines.forward.stride + 1),
          window_length_(std::max(32, 3 * size_ / 2)), pull_(size_), window_pull_(size_),
          total_pull_(size_), good_taps_(size_) {}

    void reset(View<Sample> taps) {
        blocked_ = 0;
        adopt(taps);
    }
    // Takes the present taps as the ones to go back to, and drops what it knew of levels.
    void adopt(View<Sample> taps) {
        forget();
        keep(taps);
        good_level_ = 0;
    }
    void keep(View<Sample> taps) { good_taps_.assign(taps, 1, size_); }
    // Blocks that are not learned from still move bad samples along the line.
    void pass(int count, double input_energy) {
        blocked_ = std::isfinite(input_energy) ? std::max(0, blocked_ - count) : span_;
    }

    PUCG_INLINE Action judge(const Block<Sample>& block, Energies energies, bool on_decisions,
                             View<Sample> taps) {
        const int count = block.count;
        const double surge = 500 + 100 * count;
        const bool invalid = !std::isfinite(energies.input + energies.target);
        if (invalid || (input_level_ > 0 && energies.input > surge * input_level_) ||
            (target_level_ > 0 && energies.target > surge * target_level_))
            return hold_back(count, invalid, energies.input);
        if (blocked_ > 0) {
            blocked_ = std::max(0, blocked_ - count);
            held_ += count;
            held_energy_ += energies.input;
            return Action::skip;
        }
        if (!std::isfinite(energies.error))
            return start_again(Action::recover, good_level_);
        if (input_level_ == 0 && sums_.input + energies.input == 0)
            return Action::skip;

        sums_.input += energies.input;
        sums_.target += energies.target;
        sums_.error += energies.error;
        filled_ += count;
        if (quiet_ || suspect_)
            gather_evidence(block, on_decisions);
        if (filled_ >= window_length_)
            return end_window(on_decisions, taps);
        return quiet_ ? Action::skip : Action::learn;
    }

    // The last good taps, and the factor that fits them to the input's new level.
    View<Sample> good_taps() const { return good_taps_; }
    Real level_correction() const { return correction_; }
    std::uint8_t take_events() { return std::exchange(events_, std::uint8_t{0}); }

private:
    void forget() {
        input_level_ = target_level_ = 0;
        floor_ = S::infinity;
        sums_ = {};
        filled_ = 0;
        strikes_ = -1;
        quiet_ = suspect_ = false;
        clear_evidence();
    }
    void clear_evidence() {
        window_pull_.clear();
        total_pull_.clear();
        pull_energy_ = second_moment_ = fourth_moment_ = 0;
        moment_count_ = 0;
    }

    Action start_again(Action action, double level) {
        correction_ = good_level_ > 0 && level > 0 ? Real(std::sqrt(good_level_ / level)) : 1;
        good_level_ = level;
        events_ |= event::restart;
        forget();
        return action;
    }

    Action hold_back(int count, bool invalid, double input_energy) {
        if (blocked_ == 0)
            events_ |= invalid ? event::invalid : event::outlier;
        if (blocked_ == 0 || invalid) {
            held_ = 0;
            held_energy_ = 0;
        }
        const bool lasting = held_ > span_ + window_length_;
        if (!invalid) {
            held_ += count;
            held_energy_ += input_energy;
        }
        blocked_ = lasting ? 0 : span_;
        return lasting ? start_again(Action::restart, held_energy_ / held_) : Action::skip;
    }

    void gather_evidence(const Block<Sample>& block, bool on_decisions) {
        if (!on_decisions) {
            block.correlate_errors(pull_);
            window_pull_.add(pull_, {1}, size_);
        } else if (quiet_ && block.lines.feedback.taps == 0) {
            for (int k = 0; k < block.count; ++k) {
                const double power = (block.targets[k] - block.errors[k]).power();
                second_moment_ += power;
                fourth_moment_ += power * power;
            }
            moment_count_ += block.count;
        }
    }

    bool error_is_predictable(double threshold) {
        constexpr double leak = 63.0 / 64;
        double window = 0, total = 0;
        total_pull_.assign(total_pull_, Real(leak), size_);
        total_pull_.add(window_pull_, {1}, size_);
        for (int i = 0; i < size_; ++i) {
            window += wide_power(window_pull_[i]);
            total += wide_power(total_pull_[i]);
        }
        window_pull_.clear();
        pull_energy_ = leak * leak * pull_energy_ + window;
        return total > threshold * pull_energy_;
    }
    static double wide_power(Scalar value) {
        return Number<double, S::complex>{value.re, value.im}.power();
    }

    bool output_is_symbols() {
        if (moment_count_ < 2048)
            return false;
        const bool symbols = fourth_moment_ * moment_count_ < 1.6 * second_moment_ * second_moment_;
        clear_evidence();
        return symbols;
    }

    Action end_window(bool on_decisions, View<Sample> taps) {
        const double input = sums_.input / filled_, target = sums_.target / filled_,
                     error = sums_.error / filled_;
        sums_ = {};
        filled_ = 0;
        const bool was_quiet = quiet_, was_suspect = suspect_;
        quiet_ = input < (on_decisions ? 1.0 / 16 : 1e-3) * input_level_;
        suspect_ = !quiet_ && !on_decisions && error > 4 * floor_ + 1e-10 * target;
        if (quiet_ != was_quiet || suspect_ != was_suspect)
            clear_evidence();

        if (quiet_) {
            if (!was_quiet)
                events_ |= event::lull;
            else if (on_decisions ? output_is_symbols() : error_is_predictable(32))
                return start_again(Action::restart, input);
            return Action::skip;
        }
        strikes_ = error > 2 * target ? strikes_ + 1 : 0;
        if (strikes_ >= 2)
            return start_again(Action::recover, input);
        if (suspect_ && was_suspect && error_is_predictable(2.5))
            return start_again(Action::restart, input);

        if (error < target && error < 2 * floor_ && input > 0.5 * input_level_) {
            keep(taps);
            good_level_ = input;
        }
        input_level_ = std::max(input, 0.98 * input_level_);
        target_level_ = std::max(target, 0.98 * target_level_);
        floor_ = std::min(error, 1.02 * floor_);
        return Action::learn;
    }

    const int size_, span_, window_length_;
    int blocked_ = 0, held_ = 0, filled_ = 0, strikes_ = -1, moment_count_ = 0;
    bool quiet_ = false, suspect_ = false;
    std::uint8_t events_ = 0;
    Energies sums_;
    double input_level_ = 0, target_level_ = 0, floor_ = 0, good_level_ = 0, held_energy_ = 0;
    double pull_energy_ = 0, second_moment_ = 0, fourth_moment_ = 0;
    Real correction_ = 1;
    Array<Sample> pull_, window_pull_, total_pull_, good_taps_;
};

} // namespace
} // namespace pucg
