// Finds the class that a header has entered under a number, so that one #include registers it.
#pragma once

#include <type_traits>

namespace pucg {
namespace {

template <class Entry, class = void>
constexpr bool is_entered = false;
template <class Entry>
constexpr bool is_entered<Entry, std::void_t<decltype(sizeof(Entry))>> = true;

// Calls visit(Entry<number>{}), and says whether there is such an entry.
template <template <int> class Entry, int Number, class Visit>
bool visit_entry(int number, Visit visit) {
    if constexpr (is_entered<Entry<Number>>)
        return number == Number ? (visit(Entry<Number>{}), true)
                                : visit_entry<Entry, Number + 1>(number, visit);
    else
        return false;
}

} // namespace
} // namespace pucg
