// Compiled once for each instruction set and precision. Everything it includes sits in an unnamed
// namespace, so that the linker cannot merge wide code into the baseline.
#include "kernel.hpp"

#include "loops/equalizer.hpp"
#include "loops/filter.hpp"

namespace pucg {

template <class Sample, int VectorBytes>
Engine<Sample>* new_engine(const Layout& layout, const Algorithm& algorithm) {
    if (layout.constellation.empty())
        return new FilterLoop<Sample>(layout, algorithm);
    return new EqualizerLoop<Sample>(layout, algorithm);
}

template Engine<PUCG_REAL>* new_engine<PUCG_REAL, vector_bytes>(const Layout&, const Algorithm&);
template Engine<std::complex<PUCG_REAL>>*
new_engine<std::complex<PUCG_REAL>, vector_bytes>(const Layout&, const Algorithm&);

} // namespace pucg
