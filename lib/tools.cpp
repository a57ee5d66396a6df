// Compiled once for each instruction set, as kernel.cpp is.
#include "kernel.hpp"

#include "tools/correlator.hpp"
#include "tools/data_matrix.hpp"
#include "tools/demapper.hpp"
#include "tools/ldpc.hpp"
#include "tools/mixer.hpp"
#include "tools/path_model.hpp"
#include "tools/prefilter.hpp"
#include "tools/resampler.hpp"

namespace pucg {

template <int VectorBytes>
Resampler* Tools<VectorBytes>::resampler(const Pulse& pulse) {
    return new ResamplerLoop(pulse);
}
template <int VectorBytes>
Mixer* Tools<VectorBytes>::mixer() {
    return new MixerLoop;
}
template <int VectorBytes>
DataMatrix* Tools<VectorBytes>::data_matrix(const std::complex<float>* input,
                                            const DataMatrix::Shape& shape) {
    return new DataMatrixLoop(input, shape);
}
template <int VectorBytes>
Prefilter* Tools<VectorBytes>::prefilter() {
    return new PrefilterLoop;
}
template <int VectorBytes>
PathModel* Tools<VectorBytes>::path_model(const Training& training) {
    return new PathModelLoop(training);
}
template <int VectorBytes>
Correlator* Tools<VectorBytes>::correlator(const Bank& bank) {
    return new CorrelatorLoop(bank);
}
template <int VectorBytes>
Demapper* Tools<VectorBytes>::demapper(const std::vector<float>& points, int parts) {
    return parts == 1 ? new_demapper<float>(points) : new_demapper<std::complex<float>>(points);
}
template <int VectorBytes>
LdpcDecoder* Tools<VectorBytes>::ldpc_decoder(const LdpcCode& code) {
    return new LdpcLoop(code);
}
template struct Tools<vector_bytes>;

} // namespace pucg
