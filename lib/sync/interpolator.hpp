// Reads a signal between its samples, through a polyphase filter.
#pragma once

#include "simd/arrays.hpp"

#include <pucg/engine.hpp>

namespace pucg {
namespace {

// Positions are whole numbers of 2^-32 samples, so that they add up the same however they are cut.
constexpr std::int64_t one_sample = std::int64_t{1} << 32;

template <class Sample>
class Interpolator {
    PUCG_TYPES(Sample);
    static constexpr int parts = S::complex ? 2 : 1;

public:
    explicit Interpolator(const Pulse& pulse)
        : width(pulse.width), phases_(width ? pulse.rows.size() / width - 1 : 0),
          rows_(pulse.rows.size() * parts) {
        for (std::size_t i = 0; i < pulse.rows.size(); ++i)
            rows_[parts * i] = rows_[parts * i + parts - 1] = Real(pulse.rows[i]);
    }

    // `count` values, at most a vector. Position 0 is x[width / 2 - 1].
    PUCG_INLINE Pack read(const Sample* x, std::int64_t position, std::int64_t step,
                          int count) const {
        return totals<lanes>(0, [&](int k) PUCG_LAMBDA {
            const std::int64_t at = position + std::min(k, count - 1) * step;
            const Real* samples = reinterpret_cast<const Real*>(x + (at >> 32));
            const std::size_t phase = ((at & (one_sample - 1)) * phases_ + one_sample / 2) >> 32;
            const Real* row = rows_.data() + phase * width * parts;
            Vector sum{};
            for (int i = 0; i < width * parts; i += most_lanes * parts) {
                Vector some = S::load(samples + i) * S::load(row + i);
                PUCG_UNROLL
                for (int j = lanes; j < most_lanes * parts; j += lanes)
                    some += S::load(samples + i + j) * S::load(row + i + j);
                sum += some;
            }
            return sum;
        });
    }

    const int width;

private:
    // Lane k is the sum of products(k), in which real and imaginary parts alternate.
    template <int Count, class Products>
    static PUCG_INLINE Pack totals(int first, Products products) {
        if constexpr (Count > parts) {
            const Pack early = totals<Count / 2>(first, products);
            return S::fold(early, totals<Count / 2>(first + Count / 2, products));
        } else if constexpr (S::complex) {
            const Vector a = products(first), b = products(first + 1);
            return {S::template pick<0, 2>(a, b), S::template pick<1, 2>(a, b)};
        } else {
            return {products(first)};
        }
    }

    const std::int64_t phases_;
    Buffer<Real> rows_;
};

} // namespace
} // namespace pucg
