// Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned.
#pragma once

#include "adapt/conjugate.hpp"
#include "adapt/covariance.hpp"
#include "adapt/learner.hpp"
#include "adapt/memory.hpp"

namespace pucg {
namespace {

template <class Sample>
class ExactCg : public Learner<Sample> {
    PUCG_TYPES(Sample);
    using Learner<Sample>::size_;

public:
    explicit ExactCg(const Lines<Sample>& lines)
        : Learner<Sample>(lines), selector_(size_), memory_(size_, TUNING_RATE, LAG_COSINE),
          covariance_(lines), r_(size_), steps_(size_), move_(size_), motion_(size_),
          pushed_(size_), trend_(size_), levels_(size_), per_level_(size_) {}

    void configure(const Algorithm& settings, bool wary) override {
        settings_ = settings;
        selector_.configure(settings);
        memory_.configure(settings.forgetting, wary);
    }
    void restart(double weight) override {
        started_ = false;
        selector_.restart();
        memory_.restart(weight);
    }
    void archive(Archive& archive) override {
        archive(selector_, memory_, r_, steps_, motion_, pushed_, trend_, peaks_);
        archive(mass_, evidence_, loudest_, started_);
    }
    bool hurried() const override { return memory_.hurried(); }
    bool refuted() const override { return started_ && evidence_ > REFUTING_EVIDENCE; }

    // Short while the estimate still moves fast, then a fixed share of the data that it rests on.
    int block_length() const override {
        const double grown = memory_.young() ? size_ / 32.0 : memory_.age() / BLOCKS_A_MEMORY;
        const int length = int(std::min({grown, memory_.reach() / FEWEST_BLOCKS, 1e9}));
        // Powers of two and multiples of 16 keep step with the vectors and the carrier loop.
        const int even =
            length >= GROUP ? length / GROUP * GROUP : power_of_two_from(length / 2 + 1);
        return std::min(
            {even, longest_block(size_), settings_.interval ? settings_.interval : even});
    }

    void learn(const Block<Sample>& block, View<Sample> taps) override {
        const int count = block.count;
        const double power = covariance_.take(block, steps_.direction),
                     error = block.errors.energy(count);
        if (!started_ && power == 0)
            return;
        const double anchor = started_ ? 0 : memory_.age();
        if (!started_)
            clear();
        const Real weight = Real(
            memory_.wary ? memory_.weigh(error, block.targets.energy(count), count) : block.weight);
        const View<Sample> pull = steps_.direction, g = steps_.residual;

        const bool exact = block.exact();
        if (exact)
            evidence_ = 0;
        else if (memory_.wary && count >= GROUP)
            test_trend(count, error);
        double lean = 0;
        if (memory_.tuned && !block.steady && mass_ > 0)
            lean = exact ? -1
                         : cosine(motion_.inner(pull, size_), error,
                                  motion_.inner(pushed_, size_) * (memory_.wary ? power : count) /
                                      mass_);
        memory_.add_information(weight * power * anchor / count);
        const Real decay =
            Real(memory_.forget(count, weight * power, lean, lean, block.least_memory));
        loudest_ = std::max(decay * loudest_, power / count);
        mass_ = decay * mass_ + weight * (memory_.wary ? power : count) * (1 + anchor / count);
        covariance_.add(block, decay, weight, r_);
        // The taps stood still over the block, so g stays the true residual.
        for (int i = 0; i < size_; i += lanes)
            g.store(i, g.load(i).scaled(decay) + pull.load(i).scaled(weight));
        measure_levels(block.lines, decay, Real(anchor / count));
        started_ = true;

        const Real fade =
            Real(std::max(0.0, 1 - count / std::min(memory_.age(), memory_.length())));
        const Real emphasis = fade / weight;
        for (int i = 0; i < size_; i += lanes) {
            pushed_.store(i, pushed_.load(i).scaled(fade) + g.load(i).scaled(emphasis));
            move_.store(i, {});
        }
        solve(count, weight * error);
        for (int i = 0; i < size_; i += lanes) {
            taps.store(i, taps.load(i) + move_.load(i));
            motion_.store(i, motion_.load(i).scaled(fade) + move_.load(i).scaled(emphasis));
            pushed_.store(i, pushed_.load(i) - g.load(i).scaled(emphasis));
        }
    }

private:
    PUCG_RARE void clear() {
        r_.clear();
        steps_.clear();
        motion_.clear();
        pushed_.clear();
        std::fill_n(peaks_, max_inputs + 1, Real{});
        trend_.clear();
        mass_ = evidence_ = loudest_ = 0;
    }

    // On white input, the pulls of earlier blocks predict this one's error only if the taps are
    // wrong.
    void test_trend(int count, double error) {
        const View<Sample> pull = steps_.direction;
        const auto [power, spread] = covariance_.colour();
        const Real scale = Real(power * error > 0 ? 1 / std::sqrt(power * error) : 0);
        for (int i = 0; i < size_; i += lanes)
            move_.store(i, pull.load(i).scaled(scale));
        double fit = cosine(trend_.inner(move_, size_), trend_.energy(size_), 1);
        const bool white = spread < WHITE + 1.5 * size_ / count;
        // Where the past was coloured, the pulls turn as the taps move, so each must speak alone.
        if (white && power > THIN_DATA * loudest_ * count && coloured())
            fit =
                std::max(fit, std::sqrt(std::max(0.0, move_.energy(size_) - 1.0 * size_ / count)));
        const bool telling = white && fit > REFUTING_COSINE;
        if (telling)
            evidence_ += std::min(count * square(fit) / 2, REFUTING_EVIDENCE);
        else // a white block may look coloured by chance
            evidence_ =
                white
                    ? 0
                    : std::max(0.0, std::min(evidence_, REFUTING_EVIDENCE) - REFUTING_EVIDENCE / 2);
        trend_.assign(trend_, Real(TREND_DECAY), size_);
        trend_.add(move_, {1}, size_);
    }

    bool coloured() {
        Vector spread{};
        for (int i = 0; i < size_; i += lanes)
            spread += r_.column(0).load(i).scaled(peaks_[0] > 0 ? 1 / peaks_[0] : 0).power();
        return S::total(spread) > 2 * WHITE - 1;
    }

    // Each source has a level of its own, which scales its loading and its part of each step.
    void measure_levels(const Lines<Sample>& lines, Real decay, Real anchor) {
        const Real fall = std::sqrt(decay);
        for (int source = 0; source < lines.sources(); ++source) {
            Real level = 0, taps = 0;
            lines.for_taps_of(source, [&](int i) PUCG_LAMBDA { level += r_.at(i, i).re, ++taps; });
            level /= taps;
            if (anchor > 0)
                lines.for_taps_of(source, [&](int i) { r_.add_to_diagonal(i, level * anchor); });
            const Real peak = peaks_[source] = std::max(level, peaks_[source] * fall);
            const Real inverse = peak > std::numeric_limits<Real>::min() ? 1 / peak : 0;
            if (lines.sources() > 1) {
                lines.for_taps_of(source, [&](int i) PUCG_LAMBDA {
                    levels_.re[i] = peak, per_level_.re[i] = inverse;
                });
                continue;
            }
            for (int i = 0; i < size_; i += lanes)
                levels_.store(i, {S::splat(peak)}), per_level_.store(i, {S::splat(inverse)});
        }
    }

    // One round is enough unless the solution has just moved far. While the data are few, stopping
    // early keeps the taps from fitting noise.
    void solve(int count, double error) {
        const bool settling =
            count >= 4 && selector_.period() == 1 && memory_.age() < SETTLING * size_;
        const double share = count > 1 ? WORTHWHILE_STEP : WORTHWHILE_SINGLE_STEP;
        const double worthwhile = error * (memory_.young() ? 1 : share);
        const int period = selector_.period();
        const int rounds = count >= period && memory_.age() > 2 * size_ ? MOST_STEPS : 1;
        for (int round = 0; round < rounds; ++round) {
            Real fall = 0;
            for (int k = 0; k < std::min(count, period); ++k)
                fall += step();
            if (!(fall > worthwhile) && !(settling && round + 1 < SETTLING_STEPS))
                break;
        }
    }

    Real step() {
        // In units of taps, so that no product leaves single precision.
        const View<Sample> z = steps_.direction;
        for (int i = 0; i < size_; i += lanes)
            z.store(i, steps_.residual.load(i).scaled(per_level_.load(i).re));
        if (!selector_.choose(z))
            return 0;
        if (selector_.partial)
            selector_.thin(z, z);
        return steps_.step(move_, [&](View<Sample> p, View<Sample> q) PUCG_LAMBDA {
            if (selector_.partial)
                selector_.thin(p, p);
            r_.multiply(p, selector_.choice(), q);
            for (int i = 0; i < size_; i += lanes)
                q.store(i,
                        q.load(i) + p.load(i).scaled(levels_.load(i).re * Real(settings_.loading)));
        });
    }

    Algorithm settings_;
    Selector<Sample> selector_;
    Memory memory_;
    Covariance<Sample> covariance_;
    Matrix<Sample> r_;
    ConjugateSteps<Sample> steps_;
    Array<Sample> move_, motion_, pushed_; // this block's step; the recent steps; R times those
    Array<Sample> trend_;                  // the recent pulls
    Array<Real> levels_, per_level_;
    Real peaks_[max_inputs + 1] = {};
    double mass_ = 0; // how many of the present block's kind R holds, in its units
    double evidence_ = 0, loudest_ = 0; // nepers against the taps; the input's recent peak power
    bool started_ = false;
};

template <>
struct LearnerEntry<int(Method::exact_cg)> : Enter<ExactCg> {};

} // namespace
} // namespace pucg
