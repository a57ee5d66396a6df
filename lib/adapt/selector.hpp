// The selection rules (eq. 21-25).
#pragma once

#include "adapt/lines.hpp"
#include "simd/matrix.hpp"

#include <numeric>

namespace pucg {
namespace {

template <class Sample>
class Selector {
    PUCG_TYPES(Sample);

public:
    explicit Selector(int taps)
        : taps_(taps), cycle_(2 * taps), sorted_(taps), lists_(2 * (taps + lanes)),
          powers_(S::padded(taps)), ranks_(S::padded(taps)), rank_(ranks_.data()) {
        for (int i = 0; i < 2 * taps; ++i)
            cycle_[i] = i % taps;
    }

    void configure(const Algorithm& settings) {
        rule_ = settings.rule;
        m_ = rule_ == Rule::full ? taps_ : settings.m;
        seed_ = settings.seed;
        period_ = (taps_ + m_ - 1) / m_;
        windows_ = taps_ / std::gcd(taps_, m_);
        choice_ = {cycle_.data(), cycle_.data() + m_, rule_ == Rule::periodic ? taps_ : m_};
        ranked_at_ = -2;
    }
    void restart() {
        step_ = 0;
        ranked_at_ = -2;
    }

    // Steps that together cost as much as one full update.
    int period() const { return period_; }
    Choice choice() const { return choice_; }
    bool partial() const { return choice_.count < taps_; }

    // Makes the next choice; false means no update. MMax ranks `values`.
    bool choose(View<Sample> values) {
        const std::uint64_t step = step_++;
        if (rule_ == Rule::periodic)
            return step % period_ == 0;
        if (!partial())
            return true;
        if (rule_ == Rule::mmax)
            rank_largest(values);
        else
            take_window(rule_ == Rule::sequential ? step : scramble(step));
        return true;
    }
    // The same for a regressor, whose order MMax can carry over from the sample before.
    PUCG_INLINE bool choose(const Block<Sample>& block) {
        if (rule_ != Rule::mmax || !partial() || block.lines.feedback.taps)
            return choose(block.u);
        const Line<Sample>& line = block.lines.forward;
        if (block.clock == ranked_at_ + 1) {
            slide(line, 0);
        } else if (block.clock != ranked_at_) {
            std::copy_n(line.powers(), taps_, powers_.data());
            rank_powers(
                [](int* begin, int*, int* end, auto larger) { std::sort(begin, end, larger); });
        }
        ranked_at_ = block.clock;
        return true;
    }
    // Once the choice has been used: ranks the next regressor now, if it has arrived. The work
    // then fills the waits in this sample's update instead of delaying the next.
    PUCG_INLINE void prepare_next(const Block<Sample>& block) {
        if (ranked_at_ == block.clock && block.lines.forward.has_staged()) {
            slide(block.lines.forward, -1);
            ++ranked_at_;
        }
    }

    // Copies `values` with zeros outside the choice.
    PUCG_INLINE void thin(View<Sample> values, View<Sample> thinned) const {
        for (int i = 0; i < taps_; i += lanes)
            thinned.store(i, values.load(i).where(S::load(rank_ + i) < Real(m_)));
    }

private:
    // SplitMix64 of the step number, so that NumPy draws the same windows.
    std::uint64_t scramble(std::uint64_t step) const {
        std::uint64_t bits = seed_ + (step + 1) * 0x9E3779B97F4A7C15u;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
        return bits ^ bits >> 31;
    }

    void take_window(std::uint64_t number) {
        const int start = static_cast<int>(number % windows_) * m_ % taps_;
        choice_ = {cycle_.data() + start, cycle_.data() + start + m_, m_};
        for (int i = 0; i < taps_; i += lanes) {
            const Vector offset = S::ramp() + Real(i - start);
            S::store(rank_ + i, offset < 0 ? offset + Real(taps_) : offset);
        }
    }

    void rank_largest(View<Sample> values) {
        for (int i = 0; i < taps_; i += lanes) {
            const Vector power = values.load(i).power();
            // A NaN would break the ordering that the sort relies on.
            S::store(&powers_[i], power >= 0 ? power : Vector{});
        }
        rank_powers([](int* begin, int* cut, int* end, auto larger) {
            std::nth_element(begin, cut, end, larger);
        });
    }

    // Ties go to the lower index.
    template <class Arrange>
    void rank_powers(Arrange arrange) {
        int* order = sorted_.data();
        const Real* power = powers_.data();
        std::copy_n(cycle_.data(), taps_, order);
        arrange(order, order + m_, order + taps_, [power](int a, int b) {
            return power[a] > power[b] || (power[a] == power[b] && a < b);
        });
        for (int k = 0; k < taps_; ++k)
            rank_[order[k]] = Real(k);
        list_choice();
    }

    // In rising order, so that passes over a matrix stay easy to prefetch.
    PUCG_INLINE void list_choice() {
        int *chosen = lists_.data(), *others = chosen + taps_ + lanes;
        choice_ = {chosen, others, m_};
        for (int i = 0, taps = taps_; i < taps; i += lanes)
            S::split(i, std::min(lanes, taps - i), S::load(rank_ + i), Real(m_), chosen, others);
    }

    PUCG_INLINE void slide(const Line<Sample>& line, int age) {
        for (int late = line.stride - 1; late >= 0; --late)
            slide_ranks(line.powers(age) + late);
        list_choice();
    }

    // One sample enters and one leaves: two comparisons a tap, with no branch, mend every rank.
    PUCG_INLINE void slide_ranks(const Real* power) {
        const Real entering = power[0], leaving = power[taps_];
        const Vector one = S::splat(1);
        Real* const ranks = rank_;
        Vector previous{}, lowest{};
        int larger = 0;
        for (int i = 0, taps = taps_; i < taps; i += lanes) {
            const Vector value = S::load(power + i), old = S::load(ranks + i);
            Vector rank = S::template pick<lanes - 1, 1>(previous, old);
            previous = old;
            rank = value <= entering ? rank + one : rank;
            rank = value < leaving ? rank - one : rank;
            S::store(ranks + i, rank);
            lowest = i ? lowest : rank;
            larger += S::count_above(value, entering, std::min(lanes, taps - i));
        }
        S::store(ranks, S::first(1) ? S::splat(Real(larger)) : lowest);
    }

    int taps_, m_ = 1, period_ = 1, windows_ = 1;
    Rule rule_ = Rule::full;
    std::uint64_t seed_ = 0, step_ = 0;
    std::int64_t ranked_at_ = -2;
    Buffer<int> cycle_, sorted_, lists_;
    Buffer<Real> powers_, ranks_;
    Real* rank_; // each tap's place in the order
    Choice choice_{};
};

} // namespace
} // namespace pucg
