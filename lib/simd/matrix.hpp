// A square matrix, stored by columns.
#pragma once

#include "simd/arrays.hpp"

namespace pucg {
namespace {

// The indices of the `count` taps that a selection rule chose, and of the others.
struct Choice {
    const int* chosen;
    const int* others;
    int count;
};

template <class Sample>
class Matrix {
    PUCG_TYPES(Sample);
    static constexpr int parts = S::complex ? 2 : 1;

public:
    // Whole vectors of one column: `at` is a multiple of `lanes`.
    struct Column {
        Real* values;

        PUCG_INLINE View<Sample> from(int at) const {
            return {values + at * parts, values + at * parts + lanes};
        }
        PUCG_INLINE Pack load(int at) const { return from(at).load(0); }
        PUCG_INLINE void store(int at, Pack value) const { from(at).store(0, value); }
    };

    explicit Matrix(int size)
        : size_(size), vectors_(S::padded(size) / lanes),
          // An odd pitch keeps the columns of a large matrix out of each other's cache sets.
          pitch_((vectors_ * parts | (vectors_ > 4)) * lanes), values_(S::padded(size) * pitch_) {}

    // Column j, from its vector number `first` on.
    PUCG_INLINE Column column(std::size_t j, std::size_t first = 0) const {
        return {values_.data() + first * lanes * parts + j * pitch_};
    }
    Scalar at(int i, int j) const { return column(j).from(i - i % lanes)[i % lanes]; }
    void set(int i, int j, Scalar value) { column(j).from(i - i % lanes).set(i % lanes, value); }

    void clear() {
        values_.clear();
        backwards_ = false;
    }
    void add_to_diagonal(Real value) {
        for (int i = 0; i < size_; ++i)
            set(i, i, {at(i, i).re + value});
    }
    Real trace() const {
        Real sum = 0;
        for (int i = 0; i < size_; ++i)
            sum += at(i, i).re;
        return sum;
    }
    void scale(Real factor) {
        for (std::size_t i = 0; i < size_ * pitch_; i += lanes)
            S::store(&values_[i], S::load(&values_[i]) * factor);
    }

    // product = A x, for an x that is zero outside the choice.
    void multiply(View<Sample> x, Choice choice, View<Sample> product) const {
        for_strips<S::strip>(vectors_, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = strip;
            typename S::Sum sums[width];
            accumulate<1>(sums, first, x, choice.chosen, choice.count);
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                product.store((first + v) * lanes, sums[v].plain());
        });
    }

    // product = A^T x.
    void multiply_transposed(View<Sample> x, View<Sample> product) const {
        for (int j = 0; j < size_; j += lanes)
            product.store(
                j, x.dots(size_, [&](int k, int i) PUCG_LAMBDA { return column(j + k).load(i); }));
    }

    // A += weight conj(u) row^T.
    void add_outer(View<Sample> u, View<Sample> row, Real weight) {
        for_strips<S::strip>(vectors_, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = strip;
            Pack left[width];
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                left[v] = u.load((first + v) * lanes).conj().scaled(weight);
            for (int j = 0; j < size_; ++j) {
                const Column target = column(j, first);
                const Scalar right = row[j];
                PUCG_UNROLL
                for (int v = 0; v < width; ++v) {
                    const int at = v * lanes;
                    target.store(at, target.load(at).plus(left[v], right));
                }
            }
        });
    }

    // A += weight conj(u) u^T, then product = A x, in one pass. Columns outside the choice, where
    // u is zero, are only read.
    PUCG_INLINE void add_outer_and_multiply(View<Sample> u, Real weight, Choice choice,
                                            View<Sample> x, View<Sample> product) {
        // A matrix too large for the first-level cache is crossed there and back, so that each
        // pass starts on what the last one left in it.
        backwards_ = !backwards_ && size_ * pitch_ * sizeof(Real) > 32768;
        if (backwards_)
            fused_pass<-1>(u, weight, choice, x, product);
        else
            fused_pass<1>(u, weight, choice, x, product);
    }

    // The same for the rows of Width vectors from vector `first` on.
    template <int Direction, int Width>
    PUCG_INLINE void fused_strip(int first, bool others_first, View<Sample> u, Real weight,
                                 Choice choice, View<Sample> x, View<Sample> product) {
        Pack left[Width];
        typename S::Sum sums[Width];
        if (others_first)
            accumulate<Direction>(sums, first, x, choice.others, size_ - choice.count);
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v)
            left[v] = u.load((first + v) * lanes).conj().scaled(weight);
        for (int k = 0; k < choice.count; ++k) {
            const int j = choice.chosen[Direction > 0 ? k : choice.count - 1 - k];
            const Column target = column(j, first);
            const Scalar right = u[j], factor = x[j];
            PUCG_UNROLL
            for (int v = 0; v < Width; ++v) {
                const Pack updated = target.load(v * lanes).plus(left[v], right);
                target.store(v * lanes, updated);
                sums[v].add(updated, factor);
            }
        }
        if (!others_first)
            accumulate<Direction>(sums, first, x, choice.others, size_ - choice.count);
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v)
            product.store((first + v) * lanes, sums[v].plain());
    }

private:
    // Inlined, its loops would run short of registers.
    template <int Direction>
    __attribute__((noinline)) void fused_pass(View<Sample> u, Real weight, Choice choice,
                                              View<Sample> x, View<Sample> product) {
        for_strips<S::strip>(vectors_, [&](auto strip, int start) PUCG_LAMBDA {
            constexpr int width = strip;
            // A pass starts where the last one ended: on the columns outside the choice.
            fused_strip<Direction, width>(Direction > 0 ? start : vectors_ - start - width,
                                          start == 0 && width < vectors_, u, weight, choice, x,
                                          product);
        });
    }

    template <int Direction, int Width>
    PUCG_INLINE void accumulate(typename S::Sum (&sums)[Width], int first, View<Sample> x,
                                const int* columns, int count) const {
#pragma GCC unroll 4
        for (int k = 0; k < count; ++k) {
            const int j = columns[Direction > 0 ? k : count - 1 - k];
            const Column source = column(j, first);
            const Scalar factor = x[j];
            PUCG_UNROLL
            for (int v = 0; v < Width; ++v)
                sums[v].add(source.load(v * lanes), factor);
        }
    }

    bool backwards_ = false;
    int size_, vectors_;
    std::size_t pitch_;
    Buffer<Real> values_;
};

} // namespace
} // namespace pucg
