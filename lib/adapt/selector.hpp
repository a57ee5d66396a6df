// Runs a selection rule. Including a rule's header registers it.
#pragma once

#include "adapt/registry.hpp"
#include "adapt/rules/mmax.hpp"
#include "adapt/rules/periodic.hpp"
#include "adapt/rules/sequential.hpp"
#include "adapt/rules/stochastic.hpp"

namespace pucg {
namespace {

template <class Sample>
class Selector : public Ranking<Sample> {
public:
    using Ranking<Sample>::Ranking;

    void configure(const Algorithm& settings) {
        rule_ = nullptr;
        visit_entry<RuleEntry, 1>(int(settings.rule),
                                  [&](auto entry) { rule_ = &entry.template choose<Sample>; });
        this->m = rule_ ? settings.m : this->taps;
        this->seed = settings.seed;
        this->partial = this->m < this->taps;
        slides_ = settings.rule == Rule::mmax && this->partial;
        ranked_at_ = -2;
    }
    void restart() {
        step_ = 0;
        ranked_at_ = -2;
    }
    void archive(Archive& archive) { archive(step_); }

    // Makes the next choice; false means no update.
    PUCG_INLINE bool choose(View<Sample> values) {
        const std::uint64_t step = step_++;
        return !rule_ || rule_(*this, step, values);
    }
    // The same for a regressor, whose order MMax can carry over from the sample before.
    PUCG_INLINE bool choose(const Block<Sample>& block) {
        const Line<Sample>& line = block.lines.forward;
        if (!slides_ || block.lines.feedback.taps)
            return choose(block.u);
        if (block.clock == ranked_at_ + 1)
            for (int late = line.stride - 1; late >= 0; --late)
                this->slide(line.slice() + late);
        else
            this->rank_by_power(block.u, true);
        ranked_at_ = block.clock;
        ++step_;
        return true;
    }

private:
    bool (*rule_)(Ranking<Sample>&, std::uint64_t, View<Sample>) = nullptr;
    bool slides_ = false;
    std::uint64_t step_ = 0;
    std::int64_t ranked_at_ = -2;
};

} // namespace
} // namespace pucg
