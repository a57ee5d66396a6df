// Exact-statistics conjugate gradient: all the data enter R and g; only the steps are thinned.
#pragma once

#include "adapt/direct.hpp"
#include "adapt/equations.hpp"
#include "adapt/learner.hpp"
#include "adapt/memory.hpp"

#include <optional>

namespace pucg {
namespace {

template <class Sample>
class ExactCg : public Learner<Sample> {
    PUCG_TYPES(Sample);
    using Learner<Sample>::size_;
    static constexpr bool single = std::is_same_v<Real, float>;

public:
    explicit ExactCg(const Lines<Sample>& lines)
        : Learner<Sample>(lines), selector_(size_), memory_(size_, TUNING_RATE), direct_(size_),
          equations_(lines) {
        this->tuned_ = &memory_;
        if constexpr (single)
            if (size_ <= MOST_FACTORED_TAPS)
                double_.emplace(lines);
    }

    void configure(const Algorithm& settings, bool robust) override {
        settings_ = settings, canceller_ = robust;
        selector_.configure(settings);
        memory_.configure(settings.forgetting, robust);
        if (settings.rule != Rule::full)
            use_double(false);
    }
    void restart(double weight) override {
        now_ = {};
        selector_.restart();
        memory_.restart(weight);
        direct_.restart();
    }
    void archive(Archive& archive) override {
        archive(selector_, memory_, direct_, now_);
        if constexpr (single)
            if (now_.doubled)
                return archive(double_->equations);
        archive(equations_);
    }
    bool hurried() const override { return memory_.hurried(); }
    void settle() override {
        if constexpr (single)
            if (now_.doubled)
                return double_->equations.settle();
        equations_.settle();
    }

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
        if constexpr (single) {
            if (!now_.started)
                now_.doubled = double_ && canceller_ && settings_.rule == Rule::full;
            if (now_.doubled)
                return learn(block, taps, double_->equations, double_->widened(block));
        }
        learn(block, taps, equations_, block);
    }

private:
    // With no rule, every tap is chosen.
    struct Everything {
        static constexpr bool partial = false;
        int taps;
        template <class Values>
        bool choose(Values) const {
            return true;
        }
        template <class Values>
        void thin(Values, Values) const {}
        Choice choice() const { return {nullptr, taps, false}; }
    };

    // `data` is the block in the precision of the equations.
    template <class Precise>
    PUCG_INLINE void learn(const Block<Sample>& block, View<Sample> taps,
                           Equations<Precise>& equations, const Block<Precise>& data) {
        const int count = block.count;
        const double power = equations.take(data), error = block.errors.energy(count),
                     target = block.targets.energy(count);
        if (!now_.started && power == 0)
            return;
        if (memory_.young()) {
            now_.targets += target;
            if (error > OUTLIER * now_.targets && now_.targets > 0) {
                taps.zero(size_);
                return restart(0);
            }
        }
        const double anchor = now_.started ? 0 : memory_.age() / count;
        if (!std::exchange(now_.started, true))
            equations.clear();
        const double weight = memory_.robust ? memory_.weigh(error, target, count) : block.weight;
        const double amount = memory_.robust ? power : count;

        double lag_cosine = 0;
        if (memory_.tuned && now_.mass > 0)
            lag_cosine = error < block.negligible * target
                             ? -1
                             : cosine(equations.gradient_along_motion(), error,
                                      equations.energy_of_motion() * amount /
                                          (memory_.robust ? 1 : now_.mass));
        memory_.add_information(weight * power * anchor);
        const double decay = memory_.forget(count, weight * power, lag_cosine, block.least_memory);
        now_.mass = decay * now_.mass + weight * amount * (1 + anchor);
        // A canceller's weights change R's size many times over while a step is remembered.
        equations.add(data, error, decay, weight, anchor, memory_.fade_of_motion(count),
                      memory_.robust && now_.mass > 0 ? now_.mass : 1,
                      direct_.ridge(settings_.loading));

        take_steps(equations, count, weight * error);
        bool doubled = now_.doubled;
        if (settings_.rule == Rule::full && direct_.due(count, weight * error)) {
            const auto outcome = direct_.solve(equations, memory_.length(), settings_.loading,
                                               single && !doubled ? SINGLE_RIDGE : DOUBLE_RIDGE);
            doubled = outcome.least_pivot < SINGLE_PIVOT * (doubled ? 10 : 1) &&
                      (doubled || canceller_ || outcome.starved);
        }
        equations.close();
        if constexpr (std::is_same_v<Precise, Sample>)
            taps.add(equations.move, {1}, size_);
        else
            for (int i = 0; i < size_; ++i)
                taps.set(i,
                         taps[i] + Scalar{Real(equations.move[i].re), Real(equations.move[i].im)});
        use_double(doubled);
    }

    PUCG_INLINE void use_double(bool wanted) {
        if constexpr (single) {
            if (wanted == now_.doubled)
                return;
            if ((now_.doubled = wanted))
                double_->equations.take_over(equations_);
            else
                equations_.take_over(double_->equations);
        }
    }

    // One round is enough unless the solution has just moved far. While the data are few, stopping
    // early keeps the taps from fitting noise.
    template <class Precise>
    PUCG_INLINE void take_steps(Equations<Precise>& equations, int count, double error) {
        const int period = selector_.period();
        const bool settling = count >= 4 && period == 1 && memory_.age() < SETTLING * size_;
        const double share = count > 1 ? WORTHWHILE_STEP : WORTHWHILE_SINGLE_STEP;
        const double worthwhile = error * (memory_.young() ? 1 : share);
        const int rounds = count >= period && memory_.age() > 2 * size_ ? MOST_STEPS : 1;
        Everything everything{size_};
        for (int round = 0; round < rounds; ++round) {
            double fall = 0;
            if constexpr (std::is_same_v<Precise, Sample>)
                for (int k = 0; k < std::min(count, period); ++k)
                    fall += equations.step(selector_);
            else
                fall = equations.step(everything);
            if (!(fall > worthwhile) && !(settling && round + 1 < SETTLING_STEPS))
                break;
        }
    }

    Algorithm settings_;
    Selector<Sample> selector_;
    Memory memory_;
    DirectSolver direct_;
    Equations<Sample> equations_;
    std::conditional_t<single, std::optional<DoubleEquations<Sample>>, std::nullopt_t*> double_{};
    bool canceller_ = false;
    struct {
        double mass = 0;    // how many of the present block's kind R holds, in its units
        double targets = 0; // their energy, while the fit is young
        bool started = false, doubled = false;
    } now_;
};

template <>
struct LearnerEntry<int(Method::exact_cg)> : Enter<ExactCg> {};

} // namespace
} // namespace pucg
