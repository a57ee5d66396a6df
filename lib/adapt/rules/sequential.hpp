// Windows of M neighbouring taps, in turn (eq. 22).
#pragma once

#include "adapt/ranking.hpp"

namespace pucg {
namespace {

template <>
struct RuleEntry<int(Rule::sequential)> {
    template <class Sample>
    static bool choose(Ranking<Sample>& ranking, std::uint64_t step, View<Sample>) {
        ranking.take_window(step);
        return true;
    }
};

} // namespace
} // namespace pucg
