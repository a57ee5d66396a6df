// Symbols to hard or soft bits.
#pragma once

#include "simd/arrays.hpp"
#include "simd/logarithm.hpp"
#include "tuning.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

template <class Sample>
class DemapperLoop final : public Demapper {
    PUCG_TYPES(Sample);
    static constexpr int parts = S::complex ? 2 : 1;

public:
    explicit DemapperLoop(const std::vector<float>& points)
        : size_(int(points.size()) / parts), bits_(__builtin_ctz(size_)), points_(size_),
          powers_(size_) {
        for (int k = 0; k < size_; ++k) {
            points_.set(k, {points[parts * k], points[parts * k + parts - 1]});
            powers_[k] = points_[k].power();
        }
    }

    double hard(const float* symbols, std::size_t count, std::uint8_t* bits) const override {
        return over(symbols, count, [&](Pack y, std::size_t at, int some) PUCG_LAMBDA {
            Vector least = distance(y, 0);
            Pack nearest = S::splat(points_[0]);
            FloatBits labels{};
            for (int k = 1; k < size_; ++k) {
                const Vector here = distance(y, k);
                const auto nearer = here < least;
                least = nearer ? here : least, labels = nearer ? k : labels;
                nearest = S::splat(points_[k]).where(nearer, nearest);
            }
            if (bits)
                write(bits, at, some, [&](int bit) PUCG_LAMBDA { return labels >> bit & 1; });
            return (y - nearest).power();
        });
    }

    double soft(const float* symbols, std::size_t count, float noise_power,
                float* bits) const override {
        const Buffer<float> weights(size_ * lanes);
        const auto weight = [&](int k) PUCG_LAMBDA { return S::load(&weights[k * lanes]); };
        constexpr float faintest = -tuning::SUREST_BIT;
        return over(symbols, count, [&](Pack y, std::size_t at, int some) PUCG_LAMBDA {
            Vector least = distance(y, 0), errors{};
            for (int k = 1; k < size_; ++k)
                least = -S::larger(-distance(y, k), -least);
            for (int k = 0; k < size_; ++k) {
                const Vector here = distance(y, k), score = (least - here) * (1 / noise_power);
                // A NaN takes the second, so that all points are then as likely.
                const Vector likelihood = exponential(S::larger(score, S::splat(faintest)));
                S::store(&weights[k * lanes], likelihood);
                errors += likelihood * here;
            }
            // Adding neighbours takes the lowest bit out of the points' numbers.
            const auto ratio = [&](int bit) PUCG_LAMBDA {
                Vector zeros{}, ones{};
                for (int k = 0; k < size_ >> (bit + 1); ++k) {
                    const Vector zero = weight(2 * k), one = weight(2 * k + 1);
                    zeros += zero, ones += one;
                    S::store(&weights[k * lanes], zero + one);
                }
                return logarithm(ones / zeros);
            };
            write(bits, at, bits ? some : 0, ratio);
            return y.power() + errors / weight(0);
        });
    }

private:
    // Less |y|², which all points share, and which would drown their differences in an impulse.
    PUCG_INLINE Vector distance(Pack y, int k) const {
        return powers_[k] - 2 * y.inner(S::splat(points_[k]));
    }

    template <class Errors>
    PUCG_INLINE double over(const float* symbols, std::size_t count, Errors errors) const {
        [[maybe_unused]] const FlushDenormals flush;
        double total = 0;
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            const Pack y = S::read(reinterpret_cast<const Sample*>(symbols) + at, some);
            const Vector squares = errors(y, at, some);
            total += S::total(S::first(some) ? squares : Vector{});
        });
        return total;
    }

    // Calls values(bit) from the lowest bit up.
    template <class Bit, class Values>
    PUCG_INLINE void write(Bit* to, std::size_t at, int some, Values values) const {
        const int bits = bits_;
        for (int bit = 0; bit < bits; ++bit) {
            const auto each = values(bit);
            PUCG_UNROLL
            for (int k = 0; k < lanes; ++k)
                if (k < some)
                    to[(at + k + 1) * bits - 1 - bit] = Bit(each[k]);
        }
    }

    const int size_, bits_;
    Array<Sample> points_;
    Buffer<float> powers_;
};

} // namespace
} // namespace pucg
