// What each per-instruction-set build of models/kernel.cpp gives to models/dispatch.cpp.
#pragma once

#include <pucg/models.hpp>

namespace pucg {

template <int VectorBytes>
Basis* new_basis(const Terms& terms);

} // namespace pucg
