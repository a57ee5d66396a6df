// What each per-instruction-set build of kernel.cpp gives to the rest of the library.
#pragma once

#include <pucg/engine.hpp>

namespace pucg {

// Throws std::invalid_argument if the settings do not suit a filter of this size.
void validate(const Algorithm& algorithm, int taps);

template <class Sample, int VectorBytes>
Engine<Sample>* new_engine(const Layout& layout, const Algorithm& algorithm);

} // namespace pucg
