// All the taps, at every ceil(N/M)-th step (eq. 21).
#pragma once

#include "adapt/ranking.hpp"

namespace pucg {
namespace {

template <>
struct RuleEntry<int(Rule::periodic)> {
    template <class Sample>
    static bool choose(Ranking<Sample>& ranking, std::uint64_t step, View<Sample>) {
        ranking.partial = false;
        return step % ranking.period() == 0;
    }
};

} // namespace
} // namespace pucg
