// What a selection rule works on: an order of the taps, of which the first M are chosen.
#pragma once

#include "adapt/lines.hpp"
#include "simd/matrix.hpp"

#include <numeric>

namespace pucg {
namespace {

// A rule enters itself as RuleEntry<int(Rule)>, with a function that says whether to update:
//     static bool choose(Ranking<Sample>&, std::uint64_t step, View<Sample> values)
template <int Number>
struct RuleEntry;

template <class Sample>
class Ranking {
    PUCG_TYPES(Sample);

public:
    explicit Ranking(int taps)
        : taps(taps), words_(taps / 64 + 1), order_(taps), powers_(taps), ranks_(taps) {}

    // Steps that together cost as much as one full update.
    int period() const { return (taps + m - 1) / m; }
    Choice choice() const { return {words_.data(), taps, partial}; }
    // Copies `values` with zeros outside the choice.
    PUCG_INLINE void thin(View<Sample> values, View<Sample> thinned) const {
        for (int i = 0; i < taps; i += lanes)
            thinned.store(i, values.load(i).where(ranks_.load(i).re < Real(m)));
    }

    // Windows wrap round, so each holds M taps even when M does not divide N.
    void take_window(std::uint64_t number) {
        const int start = static_cast<int>(number % (taps / std::gcd(taps, m))) * m % taps;
        set_ranks([&](int i) PUCG_LAMBDA {
            const Vector offset = S::ramp() + Real(i - start);
            return offset < 0 ? offset + Real(taps) : offset;
        });
    }

    // Ties go to the lower index. Unless `whole`, only the first M are set apart from the rest.
    void rank_by_power(View<Sample> values, bool whole) {
        for (int i = 0; i < taps; i += lanes) {
            const Vector power = values.load(i).power();
            // A NaN would break the ordering that the sort relies on.
            powers_.store(i, {power >= 0 ? power : Vector{}});
        }
        const Real* const power = powers_.re;
        if (taps <= 4 * most_lanes) {
            // Counting the larger ones has no branch to miss.
            return set_ranks([&](int i) PUCG_LAMBDA {
                const Vector own = powers_.load(i).re, index = S::ramp() + Real(i);
                typename S::Mask ahead{};
                for (int j = 0; j < taps; ++j)
                    ahead -= (own < power[j]) | ((own == power[j]) & (index > Real(j)));
                return __builtin_convertvector(ahead, Vector);
            });
        }
        int* const order = order_.data();
        std::iota(order, order + taps, 0);
        const auto larger = [power](int a, int b) {
            return power[a] > power[b] || (power[a] == power[b] && a < b);
        };
        if (whole)
            std::sort(order, order + taps, larger);
        else
            std::nth_element(order, order + m, order + taps, larger);
        for (int k = 0; k < taps; ++k)
            ranks_.re[order[k]] = Real(k);
        set_ranks([&](int i) PUCG_LAMBDA { return ranks_.load(i).re; });
    }

    // After a whole ranking of the slice u + 1: one sample enters and one leaves, and two
    // comparisons a tap mend every rank.
    PUCG_INLINE void slide(View<Sample> u) {
        if (S::padded(taps) == 32)
            slide<32>(u);
        else
            slide<0>(u);
    }

    const int taps;
    int m = 1;
    std::uint64_t seed = 0;
    bool partial = false;

private:
    template <int Size>
    PUCG_INLINE void slide(View<Sample> u) {
        const int size = Size ? Size : taps;
        const Vector entering = S::splat(u[0]).power(), one = S::splat(1);
        const Vector leaving = S::splat(powers_.re[taps - 1]);
        const View<Real> all_ranks = ranks_, all_powers = powers_;
        int larger = -(entering[0] < leaving[0]);
#pragma GCC unroll 4
        for (int i = 0; i < size; i += lanes)
            larger += __builtin_popcount(S::below(entering, all_powers.load(i).re) & used(i));
        Vector last_ranks = S::splat(Real(larger - 1 + (entering[0] < leaving[0]))),
               last_powers = entering;
        set_ranks<Size>([&](int i) PUCG_LAMBDA {
            const Vector ranks = all_ranks.load(i).re, powers = all_powers.load(i).re;
            const Vector power = S::template pick<lanes - 1, 1>(last_powers, powers);
            Vector rank = S::template pick<lanes - 1, 1>(last_ranks, ranks);
            last_ranks = ranks, last_powers = powers;
            all_powers.store(i, {power});
            rank = power <= entering ? rank + one : rank;
            return power < leaving ? rank - one : rank;
        });
    }

    PUCG_INLINE unsigned used(int i) const { return (1u << std::min(lanes, taps - i)) - 1; }

    template <int Size = 0, class Rank>
    PUCG_INLINE void set_ranks(Rank rank) {
        const Vector cut = S::splat(Real(m));
        std::uint64_t word = 0;
#pragma GCC unroll 4
        for (int i = 0, size = Size ? Size : taps; i < size; i += lanes) {
            const Vector ranks = rank(i);
            ranks_.store(i, {ranks});
            const std::uint64_t bits = S::below(ranks, cut) & used(i);
            words_[i / 64] = word = (i % 64 ? word : 0) | bits << i % 64;
        }
    }

    Buffer<std::uint64_t> words_;
    Buffer<int> order_;
    Array<Real> powers_, ranks_;
};

} // namespace
} // namespace pucg
