// A model's output, the Gram matrix of its terms, and the loop that follows its gain.
#pragma once

#include "models/factors.hpp"
#include "tuning.hpp"

namespace pucg {
namespace {

class BasisLoop final : public Basis {
    PUCG_TYPES(Sample);
    // Terms that differ by one lag are nearly alike, and single precision would lose the
    // difference.
    using Wide = Simd<std::complex<double>>;

public:
    explicit BasisLoop(const Terms& terms)
        : factors_(terms), size_(factors_.size() + 1), columns_((size_ + tall) * pitch) {}

    std::size_t reach() const override { return factors_.reach(); }

    void evaluate(const Sample* x, const Sample* coefficients, Sample* y,
                  std::size_t count) override {
        [[maybe_unused]] const FlushDenormals flush;
        for (std::size_t first = 0; first < count; first += tile) {
            const int some = int(std::min<std::size_t>(tile, count - first));
            factors_.load(x + first, some);
            for (int at = 0; at < some; at += strip * lanes) {
                Pack sums[strip], values[strip];
                for (int index = 0; index < factors_.size(); ++index) {
                    factors_.term(index, at, values);
                    const Scalar coefficient = S::from_sample(coefficients[index]);
                    PUCG_UNROLL
                    for (int v = 0; v < strip; ++v)
                        sums[v] = sums[v].plus(values[v], coefficient);
                }
                PUCG_UNROLL
                for (int v = 0; v < strip; ++v)
                    if (at + v * lanes < some)
                        S::write(y + first + at + v * lanes, sums[v], some - at - v * lanes);
            }
        }
    }

    void correlate(const Sample* x, const Sample* d, std::complex<double>* gram,
                   std::size_t count) override {
        [[maybe_unused]] const FlushDenormals flush;
        std::fill_n(gram, size_ * size_, 0);
        for (std::size_t first = 0; first < count; first += tile) {
            const int some = int(std::min<std::size_t>(tile, count - first));
            factors_.load(x + first, some);
            for (int index = 0; index < factors_.size(); ++index)
                S::for_vectors(some, [&](std::size_t at, int valid) PUCG_LAMBDA {
                    Pack values[1];
                    factors_.term(index, at, values);
                    widen(index, at, valid < lanes ? values[0].where(S::first(valid)) : values[0]);
                });
            S::for_vectors(some, [&](std::size_t at, int valid) PUCG_LAMBDA {
                widen(size_ - 1, at, S::read(d + first + at, valid));
            });
            for (int row = 0; row < size_; row += tall)
                for (int column = row; column < size_; column += broad)
                    add_products(row, column, some, gram);
        }
        for (int row = 0; row < size_; ++row) {
            gram[row * size_ + row].imag(0);
            for (int column = 0; column < row; ++column)
                gram[row * size_ + column] = std::conj(gram[column * size_ + row]);
        }
    }

    void follow(GainLoop& loop, const Sample* plain, const Sample* d, Sample* y, Sample* error,
                std::size_t count) const override {
        [[maybe_unused]] const FlushDenormals flush;
        constexpr int interval = tuning::GAIN_INTERVAL;
        for (std::size_t first = 0; first < count; first += interval) {
            const int some = int(std::min<std::size_t>(interval, count - first));
            const Wide::Scalar turn = Wide::from_sample(std::polar(1.0, loop.frequency));
            Wide::Scalar leap = turn, gains[most_lanes] = {Wide::from_sample(loop.gain)};
            for (int known = 1; known < lanes; known *= 2, leap = leap * leap)
                for (int k = 0; k < known; ++k)
                    gains[known + k] = gains[k] * leap;
            Pack gain, cross;
            for (int k = 0; k < lanes; ++k)
                gain.re[k] = float(gains[k].re), gain.im[k] = float(gains[k].im);
            const float inverse = float(1 / gains[0].power());
            Vector energy{};
            S::for_vectors(some, [&](std::size_t at, int valid) PUCG_LAMBDA {
                const Pack output = S::read(plain + first + at, valid) * gain;
                const Pack difference = S::read(d + first + at, valid) - output;
                const Pack e = difference.where(difference.power() < 1e30f);
                S::write(y + first + at, output, valid);
                S::write(error + first + at, (e * gain.conj()).scaled(inverse), valid);
                cross = cross.plus(output.conj(), e);
                energy += output.power() + e.power();
                gain = gain * Scalar{float(leap.re), float(leap.im)};
            });
            if (some == interval)
                steer(loop, S::total(cross).wide().scaled(1 / (S::total(energy) + 1e-37)));
        }
    }

private:
    static constexpr int strip = vector_bytes == 64 ? 4 : 2;
    // The products that are summed together fill the registers.
    static constexpr int tall = vector_bytes == 64 ? 4 : 2, broad = 2;
    // Not a power of two, which would put every column in the same sets of the cache.
    static constexpr int pitch = tile + 8;

    static void steer(GainLoop& loop, Wide::Scalar error) {
        constexpr double interval = tuning::GAIN_INTERVAL, range = tuning::GAIN_RANGE;
        const double level = std::sqrt(std::norm(loop.gain));
        const double wanted = std::clamp(level * (1 + loop.step * error.re), 1 / range, range);
        const double angle = loop.frequency * interval + loop.step * error.im;
        loop.gain = Wide::to_sample(Wide::from_sample(loop.gain) *
                                    Wide::from_sample(std::polar(wanted / level, angle)));
        loop.frequency += square(loop.step) / 4 * error.im / interval;
    }

    PUCG_INLINE void widen(int index, int at, Pack values) {
        typedef double Doubles __attribute__((vector_size(2 * vector_bytes), aligned(8)));
        const auto column = columns_ + (index * pitch + at);
        *reinterpret_cast<Doubles*>(column.re) = __builtin_convertvector(values.re, Doubles);
        *reinterpret_cast<Doubles*>(column.im) = __builtin_convertvector(values.im, Doubles);
    }

    PUCG_INLINE void add_products(int row, int column, int count,
                                  std::complex<double>* gram) const {
        Wide::Pack sums[tall][broad];
        const auto rows = columns_ + row * pitch, columns = columns_ + column * pitch;
        for (int at = 0; at < count; at += Wide::lanes) {
            PUCG_UNROLL
            for (int i = 0; i < tall; ++i) {
                const Wide::Pack left = rows.load(i * pitch + at).conj();
                PUCG_UNROLL
                for (int j = 0; j < broad; ++j)
                    sums[i][j] = sums[i][j].plus(left, columns.load(j * pitch + at));
            }
        }
        PUCG_UNROLL
        for (int i = 0; i < tall; ++i) {
            PUCG_UNROLL
            for (int j = 0; j < broad; ++j)
                if (row + i < size_ && column + j < size_)
                    gram[(row + i) * size_ + column + j] +=
                        Wide::to_sample(Wide::total(sums[i][j]));
        }
    }

    Factors factors_;
    int size_;
    Array<std::complex<double>> columns_;
};

} // namespace
} // namespace pucg
