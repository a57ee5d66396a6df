// One of the sequential rule's windows, drawn by SplitMix64 of the step number, as in NumPy.
#pragma once

#include "adapt/ranking.hpp"

namespace pucg {
namespace {

template <>
struct RuleEntry<int(Rule::stochastic)> {
    template <class Sample>
    static bool choose(Ranking<Sample>& ranking, std::uint64_t step, View<Sample>) {
        std::uint64_t bits = ranking.seed + (step + 1) * 0x9E3779B97F4A7C15u;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
        ranking.take_window(bits ^ bits >> 31);
        return true;
    }
};

} // namespace
} // namespace pucg
