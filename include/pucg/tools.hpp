// The loops that serve a receiver outside its engine. Constructors throw std::invalid_argument.
#pragma once

#include <pucg/engine.hpp>

namespace pucg {

// An interpolator on its own.
class Resampler {
public:
    virtual ~Resampler() = default;
    // Output k is the signal at (first + k * step) / 2^32 samples after input[width / 2 - 1].
    virtual void run(const std::complex<float>* input, std::int64_t first, std::int64_t step,
                     std::complex<float>* output, std::size_t count) const = 0;
};

class Mixer {
public:
    virtual ~Mixer() = default;
    // output = (input - offset) * tone * rotor
    virtual void mix(const std::complex<float>* input, std::complex<float> offset,
                     const std::complex<float>* tone, std::complex<float> rotor,
                     std::complex<float>* output, std::size_t count) const = 0;
    // The mean and the variance.
    virtual std::pair<std::complex<double>, double> moments(const std::complex<float>* input,
                                                            std::size_t count) const = 0;
};

// X, whose row n holds the samples that a filter has for output n: those of the first input, newest
// first, then those of the next. Not thread safe.
class DataMatrix {
public:
    struct Shape {
        int inputs = 1, taps = 1, sps = 1, rows = 1;

        int length() const { return (rows - 1) * sps + taps; } // samples of each input
    };

    virtual ~DataMatrix() = default;
    // y = X taps
    virtual void times(const std::complex<float>* taps, std::complex<float>* outputs) = 0;
    // Xᴴ values
    virtual void correlate(const std::complex<float>* values, std::complex<double>* sums) = 0;
    // Xᴴ (|y|² - 2) y. Returns the sum of |y|⁴.
    virtual double cumulant(const std::complex<float>* taps, std::complex<double>* sums) = 0;
    // XᴴX, row after row.
    virtual void gram(std::complex<double>* products) = 0;
};

class Prefilter {
public:
    struct Term {
        std::ptrdiff_t offset;
        std::complex<float> tap;
    };

    virtual ~Prefilter() = default;
    // output[k] is the sum over the terms of tap * input[k + offset].
    virtual void fir(const std::complex<float>* input, const std::vector<Term>& terms,
                     std::complex<float>* output, std::size_t count) const = 0;
    // output[k] is input[k * step], or the one before if that is a lone impulse.
    virtual void despike(const std::complex<float>* input, std::size_t step,
                         std::complex<float>* output, std::size_t count) const = 0;
};

// Templates of `length` symbols, one after another, each with no mean and about unit energy. The
// sum of any two neighbours is a template too.
struct Bank {
    std::vector<std::complex<float>> templates = {};
    int length = 1, sps = 1;
    int paths = 1; // symbols over which shares are added, which gathers multipath
};

// Not thread safe.
class Correlator {
public:
    virtual ~Correlator() = default;
    // For each of count - (length + paths - 2) * sps positions: the share of the power that the
    // best template explains, summed over the paths that begin there. The samples must be finite.
    virtual void run(const std::complex<float>* input, int count, float* scores) = 0;
};

struct Training {
    std::vector<std::complex<double>> symbols = {}; // with unit energy
    std::vector<std::uint8_t> word = {};            // 0 for each symbol of a periodic pattern, or 1
    int steps = 1;  // carriers to either side of zero, a quarter of a cycle over the length apart
    int senses = 1; // 2 if the spectrum may be inverted
    std::vector<int> timings = {}; // the samples at which it may begin
    int sps = 1;
    int order = 0;          // past symbols, up to 4, from which a tone or colour is predicted
    bool ambiguous = false; // its correlation has high side lobes
};

// pucg.engine.tools.PathFit describes these.
struct PathFit {
    int row, start, early;
    double frequency;
    bool inverted;
    int paths;
    double evidence = 0, noise = 0, pattern_error = 0, word_error = 0, word_energy = 0;
    std::complex<double> offset = 0;
};

// Not thread safe.
class PathModel {
public:
    virtual ~PathModel() = default;
    // The input is rows of `count` finite samples, which hold the whole training at every timing.
    virtual PathFit locate(const std::complex<float>* input, int rows, int count) = 0;
};

// Point k stands for the bits of k, the highest first. A point or symbol is `parts` values: 1 or 2.
// Both calls return the summed squared error, and take null for no output.
class Demapper {
public:
    virtual ~Demapper() = default;
    virtual double hard(const float* symbols, std::size_t count, std::uint8_t* bits) const = 0;
    // ln P(1) / P(0), times `gain` and within ±`limit`. The error is the expected one. A symbol
    // that is not finite gives zeros.
    virtual double soft(const float* symbols, std::size_t count, float noise_power, float* bits,
                        float gain = 1, float limit = 1e30f) const = 0;
};

// A quasi-cyclic code. Each shift stands for a block of the parity-check matrix: the identity of
// this size, rotated right by so much, or zeros for -1.
struct LdpcCode {
    std::vector<int> shifts = {}; // row after row
    int columns = 24, size = 1;

    // The messages that a word keeps for each block that is not zero.
    int pitch() const { return (size + 15) / 16 * 16; }
};

// Not thread safe.
class LdpcDecoder {
public:
    virtual ~LdpcDecoder() = default;
    // One word. `soft` and `beliefs` are finite, and ln P(1) / P(0). The checks' `messages` are
    // zeros at first, and let a later call go on with new soft bits. Returns the number of checks
    // that are not met, and stops early at none.
    virtual int decode(const float* soft, float* messages, int iterations, float* beliefs) = 0;
};

std::unique_ptr<Resampler> make_resampler(const Pulse& pulse);
std::unique_ptr<Mixer> make_mixer();
std::unique_ptr<DataMatrix> make_data_matrix(const std::complex<float>* input,
                                             const DataMatrix::Shape& shape);
std::unique_ptr<Prefilter> make_prefilter();
std::unique_ptr<Correlator> make_correlator(const Bank& bank);
std::unique_ptr<PathModel> make_path_model(const Training& training);
std::unique_ptr<Demapper> make_demapper(const std::vector<float>& points, int parts);
std::unique_ptr<LdpcDecoder> make_ldpc_decoder(const LdpcCode& code);

} // namespace pucg
