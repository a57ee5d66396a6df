// How much each block counts, and how fast the past fades. reference/memory.py explains the rules.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

class Memory {
public:
    Memory(int taps, double tuning_rate)
        : taps_(taps), unit_(std::max(taps, FEWEST_TUNED_TAPS)), tuning_rate_(tuning_rate) {}

    void configure(double forgetting, bool robust) {
        tuned = forgetting == 0;
        this->robust = robust && tuned;
        log_forgetting_ = tuned ? 0 : std::log(forgetting);
        fixed_length_ = 1 / std::max(1 - forgetting, 1e-12);
    }
    void restart(double age) {
        now_ = {};
        now_.age = age;
        now_.length = LONGEST_MEMORY * unit_;
    }
    void archive(Archive& archive) { archive(now_); }

    double age() const { return now_.age; }
    double length() const { return tuned ? now_.length : fixed_length_; }
    // The length at the present pace of forgetting, which counts up to a few groups.
    double reach() const {
        return std::max(
            length(), std::min(length() / std::max(now_.pace, 1e-6), FEWEST_BLOCKS * 2.0 * GROUP));
    }
    bool young() const { return now_.age < YOUTH * taps_; }
    bool hurried() const { return tuned && now_.length < MOVING_MEMORY * unit_; }
    bool lagging() const { return now_.lag > LAG_COSINE; }
    void heed() { now_.lag = 0; }
    double fade_of_motion(int count) const {
        return std::max(0.0, 1 - count / std::min(age(), reach()));
    }

    // The weight of `count` samples, from the energies of their errors and targets.
    double weigh(double error, double target, int count) {
        // A few samples say little about the level, so they must stand far above it to raise it.
        const double seen = young() ? std::min(error, target) : error,
                     few = std::max(0, GROUP - count);
        const double level = (seen + few * now_.error) / (count + few);
        now_.error = std::max(level, now_.error * std::exp(-ERROR_FALL * count));
        if (now_.error == 0)
            return 1;
        if (young() || now_.reference == 0)
            now_.reference = now_.reference > 0 ? std::min(now_.reference, now_.error) : now_.error;
        // Until x has filled the line, d may hold nothing yet, and so says little of the noise.
        if (now_.age < taps_ + GROUP)
            now_.reference = std::max(now_.reference, now_.error / INPUT_ONSET);
        return std::min(std::sqrt(now_.reference / now_.error), HEAVIEST_WEIGHT);
    }

    // What is left of the past after a block that brings this much weighted energy to each tap.
    // `lag_cosine` is positive if the taps are behind the system.
    double forget(int count, double information, double lag_cosine, double least = 0) {
        const double rate = information / count;
        double pace = 1;
        if (robust && now_.information > 0)
            pace = std::min(1.0, rate * std::min(now_.age, now_.length) /
                                     (THIN_DATA * now_.information));
        now_.pace = pace;
        if (tuned && !young()) {
            const double change = std::min(2.0, tuning_rate_ * count / unit_) * pace * lag_cosine;
            now_.length = std::clamp(now_.length * std::exp(-change), SHORTEST_MEMORY * unit_,
                                     double(LONGEST_MEMORY * unit_));
        }
        now_.length = std::max(now_.length, least);
        const double decay = std::exp(count * (tuned ? -pace / now_.length : log_forgetting_));
        now_.age += count;
        if (!robust || rate == 0)
            return decay;

        if (!young())
            now_.lag += (lag_cosine - now_.lag) * std::min(0.5, double(count) / LAG_WINDOW);
        now_.information = decay * now_.information + information;
        now_.age = std::min(now_.age, 8 * now_.information / rate);
        return decay;
    }
    // Counts the weight that the present taps get at a restart.
    void add_information(double information) { now_.information += information; }

    bool tuned = true, robust = false;

private:
    const int taps_, unit_;
    const double tuning_rate_;
    double log_forgetting_ = 0, fixed_length_ = 1;
    struct {
        double age = 0, length = 1, information = 0, error = 0, reference = 0, lag = 0;
        double pace = 1; // of forgetting, against the usual
    } now_;
};

// Between two vectors, from their inner product and their energies; 0 if either is zero.
inline double cosine(double inner, double first, double second) {
    return first > 0 && second > 0 ? std::clamp(inner / std::sqrt(first * second), -1.0, 1.0) : 0;
}

} // namespace
} // namespace pucg
