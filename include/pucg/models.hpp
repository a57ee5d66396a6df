// The loops of a nonlinear model. Constructors throw std::invalid_argument.
#pragma once

#include <pucg/engine.hpp>

namespace pucg {

// A function of one sample v, whose amplitude is 1 at the largest that the model has seen.
struct Factor {
    enum Kind : int {
        sample,
        conjugate,
        power,
        ramp
    }; // v, conj(v), |v|^value, max(0, |v| - value)
    Kind kind = sample;
    float value = 0;
    int position = 0; // output k takes v[k + position]
};

// Each term is a product of factors, and v[k] = sum of pulse[j] * x[k + j]. The amplitude of v is
// limited to 1, or to `ceiling` in a term's first factor if that is a sample or its conjugate.
struct Terms {
    std::vector<std::vector<Factor>> products = {};
    std::vector<float> pulse = {1};
    float ceiling = 1;
};

// A second-order loop that follows the complex gain from a model's output to the desired signal.
struct GainLoop {
    std::complex<double> gain = 1;
    double frequency = 0; // radians a sample
    double step = 0;      // the share of the gain's error that is taken off after each interval
};

// Not thread safe. Samples of x that are not finite count as zero.
class Basis {
public:
    using Sample = std::complex<float>;

    virtual ~Basis() = default;
    // How many more samples of x than outputs each call needs.
    virtual std::size_t reach() const = 0;
    virtual void evaluate(const Sample* x, const Sample* coefficients, Sample* y,
                          std::size_t count) = 0;
    // The Gram matrix of the terms and then d: a row for each, and each row's own conjugated.
    virtual void correlate(const Sample* x, const Sample* d, std::complex<double>* gram,
                           std::size_t count) = 0;
    // y = gain * plain, and error = (d - y) / gain. The loop moves on after each whole interval
    // of tuning::GAIN_INTERVAL samples, so the rest of the last one must be given again.
    virtual void follow(GainLoop& loop, const Sample* plain, const Sample* d, Sample* y,
                        Sample* error, std::size_t count) const = 0;
};

std::unique_ptr<Basis> make_basis(const Terms& terms);

} // namespace pucg
