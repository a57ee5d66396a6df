// A square matrix, stored by columns.
#pragma once

#include "simd/arrays.hpp"

namespace pucg {
namespace {

// Some of the taps, one bit each.
struct Choice {
    const std::uint64_t* words;
    int taps;
    bool partial;

    template <class Body>
    PUCG_INLINE void for_each(Body body) const {
        if (!partial) {
#pragma GCC unroll 2
            for (int j = 0; j < taps; ++j)
                body(j);
            return;
        }
        for (int first = 0; first < taps; first += 64)
            for (std::uint64_t bits = words[first / 64]; bits; bits &= bits - 1)
                body(first + __builtin_ctzll(bits));
    }
    // The chosen taps or the others, in either order.
    template <class Body>
    PUCG_INLINE void for_each(bool chosen, bool falling, Body body) const {
        for (int done = 0, last = (taps - 1) / 64; done <= last; ++done) {
            const int word = falling ? last - done : done;
            const std::uint64_t used = ~std::uint64_t{} >> (word < last ? 0 : -taps & 63);
            std::uint64_t bits = ((partial ? words[word] : used) ^ (chosen ? 0 : used));
            while (bits) {
                const int bit = falling ? 63 - __builtin_clzll(bits) : __builtin_ctzll(bits);
                bits ^= std::uint64_t{1} << bit;
                body(64 * word + bit);
            }
        }
    }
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
        : size_(size), vectors_(S::padded(size) / lanes), pitch_(pitch_for(vectors_)),
          values_(S::padded(size) * pitch_) {}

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
    void add_to_diagonal(int i, Real value) { set(i, i, {at(i, i).re + value}); }
    void add_to_diagonal(Real value) {
        for (int i = 0; i < size_; ++i)
            add_to_diagonal(i, value);
    }
    void scale(Real factor) {
        for (std::size_t i = 0; i < size_ * pitch_; i += lanes)
            S::store(&values_[i], S::load(&values_[i]) * factor);
    }
    Real energy() const {
        Vector sum{};
        for (std::size_t i = 0; i < size_ * pitch_; i += lanes)
            sum += S::load(&values_[i]) * S::load(&values_[i]);
        return S::total(sum);
    }
    // Entry by entry, since the layout differs between kernels.
    void archive(Archive& archive) {
        archive(backwards_);
        for (int j = 0; j < size_; ++j) {
            for (int i = 0; i < size_; ++i) {
                Scalar entry = at(i, j);
                archive(entry);
                set(i, j, entry);
            }
        }
    }
    Choice all() const { return {nullptr, size_, false}; }

    // product = A x, for an x that is zero outside the choice.
    PUCG_INLINE void multiply(View<Sample> x, Choice choice, View<Sample> product) const {
        multiply<0>(x, choice, [=](int i, Pack values) PUCG_LAMBDA { product.store(i, values); });
    }
    // The same by take(i, vector). A caller that knows the number of vectors may say so.
    template <int Vectors, class Take>
    PUCG_INLINE void multiply(View<Sample> x, Choice choice, Take take) const {
        const Real* const values = values_.data();
        const std::size_t pitch = Vectors ? pitch_for(Vectors) : pitch_;
        for_strips<S::strip>(Vectors ? Vectors : vectors_, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = strip;
            Sums<Sample, width> sums;
            choice.for_each([&](int j) PUCG_LAMBDA {
                const Column source{const_cast<Real*>(values) + first * lanes * parts + j * pitch};
                sums.add([&](int v) PUCG_LAMBDA { return source.load(v * lanes); }, x[j]);
            });
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                take((first + v) * lanes, sums[v]);
        });
    }

    // product = A^T x.
    void multiply_transposed(View<Sample> x, View<Sample> product) const {
        for (int j = 0; j < size_; j += lanes)
            product.store(
                j, x.dots(size_, [&](int k, int i) PUCG_LAMBDA { return column(j + k).load(i); }));
    }

    // A += weight conj(u) row^T, for a row that is zero outside the choice.
    template <int Vectors = 0>
    PUCG_INLINE void add_outer(View<Sample> u, View<Sample> row, Real weight, Choice choice) {
        Real* const values = values_.data();
        const std::size_t pitch = Vectors ? pitch_for(Vectors) : pitch_;
        for_strips<S::strip>(Vectors ? Vectors : vectors_, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = strip;
            Pack left[width];
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                left[v] = u.load((first + v) * lanes).conj().scaled(weight);
            choice.for_each([&](int j) PUCG_LAMBDA {
                const Column target{values + first * lanes * parts + j * pitch};
                const Scalar right = row[j];
                PUCG_UNROLL
                for (int v = 0; v < width; ++v)
                    target.store(v * lanes, target.load(v * lanes).plus(left[v], right));
            });
        });
    }

    // A += weight conj(u) u^T, and then A x, in one pass. A matrix too large for the first-level
    // cache is crossed there and back, so that each pass starts on what the last one left in it.
    template <class Take>
    PUCG_OUTLINE void add_outer_and_multiply(View<Sample> u, Real weight, Choice choice,
                                             View<Sample> x, Take take) {
        Real* const values = values_.data();
        const std::size_t pitch = pitch_;
        if (vector_bytes < 64 && choice.partial) { // too few registers to gain from one pass
            add_outer(u, u, weight, choice);
            return multiply<0>(x, all(), take);
        }
        const bool back = backwards_ = !backwards_;
        for_strips<vector_bytes == 64 || !S::complex ? S::strip : 2>(
            vectors_, [&](auto strip, int start) PUCG_LAMBDA {
                constexpr int width = strip;
                const int first = back ? vectors_ - start - width : start;
                Pack left[width];
                Sums<Sample, width, 2> sums;
                PUCG_UNROLL
                for (int v = 0; v < width; ++v)
                    left[v] = u.load((first + v) * lanes).conj().scaled(weight);
                const auto pass = [&](auto chosen) PUCG_LAMBDA {
                    choice.for_each(chosen, back, [&](int j) PUCG_LAMBDA {
                        const Column target{values + first * lanes * parts + j * pitch};
                        const Scalar right = u[j];
                        sums.add(
                            [&](int v) PUCG_LAMBDA {
                                Pack entries = target.load(v * lanes);
                                if constexpr (chosen)
                                    target.store(v * lanes, entries = entries.plus(left[v], right));
                                return entries;
                            },
                            x[j]);
                    });
                };
                if (back)
                    pass(std::false_type{});
                pass(std::true_type{});
                if (!back)
                    pass(std::false_type{});
                PUCG_UNROLL
                for (int v = 0; v < width; ++v)
                    take((first + v) * lanes, sums[v]);
            });
    }

private:
    // An odd pitch keeps the columns of a large matrix out of each other's cache sets.
    static constexpr std::size_t pitch_for(int vectors) {
        return (vectors * parts | (vectors > 4)) * lanes;
    }

    bool backwards_ = false;
    int size_, vectors_;
    std::size_t pitch_;
    Buffer<Real> values_;
};

} // namespace
} // namespace pucg
