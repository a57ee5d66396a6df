// Compiled once for each instruction set. Everything it includes sits in an unnamed namespace, so
// that the linker cannot merge wide code into the baseline.
#include "kernel.hpp"

#include "loops/stream.hpp"

namespace pucg {

template <class Sample, int VectorBytes>
Engine<Sample>* new_engine(const Layout& layout, const Algorithm& algorithm) {
    return new Stream<Sample>(layout, algorithm);
}

template Engine<float>* new_engine<float, vector_bytes>(const Layout&, const Algorithm&);
template Engine<double>* new_engine<double, vector_bytes>(const Layout&, const Algorithm&);
template Engine<std::complex<float>>*
new_engine<std::complex<float>, vector_bytes>(const Layout&, const Algorithm&);
template Engine<std::complex<double>>*
new_engine<std::complex<double>, vector_bytes>(const Layout&, const Algorithm&);

} // namespace pucg
