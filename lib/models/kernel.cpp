// Compiled once for each instruction set, as ../kernel.cpp is.
#include "models/kernel.hpp"

#include "models/basis.hpp"

namespace pucg {

template <int VectorBytes>
Basis* new_basis(const Terms& terms) {
    return new BasisLoop(terms);
}
template Basis* new_basis<vector_bytes>(const Terms&);

} // namespace pucg
