// The M entries of largest magnitude.
#pragma once

#include "adapt/ranking.hpp"

namespace pucg {
namespace {

template <>
struct RuleEntry<int(Rule::mmax)> {
    template <class Sample>
    static bool choose(Ranking<Sample>& ranking, std::uint64_t, View<Sample> values) {
        ranking.rank_by_power(values, false);
        return true;
    }
};

} // namespace
} // namespace pucg
