// For the functions that check settings and pick the kernel for this processor.
#pragma once

#include <pucg/engine.hpp>

#include <stdexcept>
#include <type_traits>

namespace pucg {

inline void require(bool condition, const char* message) {
    if (!condition)
        throw std::invalid_argument(message);
}

// Calls make(bytes) with the vector length of the chosen instruction set, as a constant.
template <class Make>
auto on_chosen_kernel(Make make) {
    [[maybe_unused]] const std::string name = instruction_set();
#ifdef PUCG_X86
    if (name == "avx512")
        return make(std::integral_constant<int, 64>{});
    if (name == "avx2")
        return make(std::integral_constant<int, 32>{});
#endif
    return make(std::integral_constant<int, 16>{});
}

} // namespace pucg
