// Symbols to hard or soft bits.
#pragma once

#include "simd/arrays.hpp"
#include "simd/logarithm.hpp"
#include "tuning.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

// With Bits fixed for a few points, the loops over them unroll. 0 is for any number.
template <class Sample, int Bits>
class DemapperLoop final : public Demapper {
    PUCG_TYPES(Sample);
    static_assert(Bits <= 2);
    static constexpr int parts = S::complex ? 2 : 1;

public:
    explicit DemapperLoop(const std::vector<float>& points)
        : bits_(__builtin_ctz(points.size() / parts)), points_(size()), powers_(size()) {
        for (int k = 0; k < size(); ++k) {
            points_.set(k, {points[parts * k], points[parts * k + parts - 1]});
            powers_[k] = points_[k].power();
        }
    }

    double hard(const float* symbols, std::size_t count, std::uint8_t* bits) const override {
        return over(symbols, count, [&](Pack y, std::size_t at, int some) PUCG_LAMBDA {
            Vector least = distance(y, 0);
            Pack nearest = S::splat(points_[0]);
            FloatBits labels{};
            for (int k = 1; k < size(); ++k) {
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

    double soft(const float* symbols, std::size_t count, float noise_power, float* bits, float gain,
                float limit) const override {
        const Buffer<float> many(Bits ? 0 : size() * lanes);
        const float sharpness = 1 / noise_power;
        constexpr float faintest = -tuning::SUREST_BIT;
        return over(symbols, count, [&](Pack y, std::size_t at, int some) PUCG_LAMBDA {
            Vector few[1 << Bits], least = distance(y, 0), errors{}, total{};
            Vector* const weights = Bits ? few : reinterpret_cast<Vector*>(many.data());
            for_points(size(), [&](int k) PUCG_LAMBDA {
                weights[k] = distance(y, k), least = weights[k] < least ? weights[k] : least;
            });
            for_points(size(), [&](int k) PUCG_LAMBDA {
                const Vector here = weights[k];
                // A NaN takes the second, so that all points are then as likely.
                weights[k] = exponential(S::larger((least - here) * sharpness, S::splat(faintest)));
                errors += weights[k] * here, total += weights[k];
            });
            // Adding neighbours takes the lowest bit out of the points' numbers.
            const auto ratio = [&](int bit) PUCG_LAMBDA {
                Vector zeros{}, ones{};
                for_points(size() >> (bit + 1), [&](int k) PUCG_LAMBDA {
                    zeros += weights[2 * k], ones += weights[2 * k + 1];
                    weights[k] = weights[2 * k] + weights[2 * k + 1];
                });
                const Vector value = S::larger(logarithm(ones / zeros) * gain, S::splat(-limit));
                return value < limit ? value : limit;
            };
            if (bits)
                write(bits, at, some, ratio);
            return y.power() + errors / total;
        });
    }

private:
    PUCG_INLINE int width() const { return Bits ? Bits : bits_; }
    PUCG_INLINE int size() const { return 1 << width(); }
    template <class Body>
    static PUCG_INLINE void for_points(int count, Body body) {
#pragma GCC unroll 4
        for (int k = 0; k < count; ++k)
            body(k);
    }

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
        if constexpr (Bits > 0 && std::is_same_v<Bit, float>) {
            if (some == lanes) {
                const Vector low = values(0);
                if constexpr (Bits == 1)
                    return S::store(to + at, low);
                const Vector high = values(1);
                S::store(to + 2 * at, S::template weave<0>(high, low));
                return S::store(to + 2 * at + lanes, S::template weave<lanes / 2>(high, low));
            }
        }
        const int bits = width();
        for (int bit = 0; bit < bits; ++bit) {
            const auto each = values(bit);
            PUCG_UNROLL
            for (int k = 0; k < lanes; ++k)
                if (k < some)
                    to[(at + k + 1) * bits - 1 - bit] = Bit(each[k]);
        }
    }

    const int bits_;
    Array<Sample> points_;
    Buffer<float> powers_;
};

template <class Sample>
Demapper* new_demapper(const std::vector<float>& points) {
    const std::size_t size = points.size() * sizeof(float) / sizeof(Sample);
    if (size == 2)
        return new DemapperLoop<Sample, 1>(points);
    if (size == 4)
        return new DemapperLoop<Sample, 2>(points);
    return new DemapperLoop<Sample, 0>(points);
}

} // namespace
} // namespace pucg
