// What each per-instruction-set build of kernel.cpp gives to the rest of the library, and the
// checks that they share. The checks throw std::invalid_argument.
#pragma once

#include <pucg/tools.hpp>

namespace pucg {

void validate(const Algorithm& algorithm, const Layout& layout);
void check_estimate(const Estimate& estimate, const Layout& layout);
void check_desired(std::size_t count, Target target, const void* desired);

bool can_be_long(const Layout& layout);
bool runs_by_fft(const Algorithm& algorithm, const Layout& layout);

template <class Sample, int VectorBytes>
Engine<Sample>* new_engine(const Layout& layout, const Algorithm& algorithm);

template <int VectorBytes>
struct Tools {
    static Resampler* resampler(const Pulse& pulse);
    static Mixer* mixer();
    static DataMatrix* data_matrix(const std::complex<float>* input,
                                   const DataMatrix::Shape& shape);
    static Prefilter* prefilter();
    static Correlator* correlator(const Bank& bank);
    static PathModel* path_model(const Training& training);
    static Demapper* demapper(const std::vector<float>& points, int parts);
    static LdpcDecoder* ldpc_decoder(const LdpcCode& code);
};

} // namespace pucg
