// Aligned storage, with real and imaginary parts kept apart.
#pragma once

#include "simd/archive.hpp"
#include "simd/simd.hpp"

#include <cstdlib>
#include <new>

namespace pucg {
namespace {

// Starts as zeros, which take no memory until they are used.
template <class Item>
class Buffer {
public:
    explicit Buffer(std::size_t size)
        : size_(size), memory_(std::calloc(size * sizeof(Item) + alignment, 1)),
          items_(reinterpret_cast<Item*>((std::uintptr_t(memory_) + alignment - 1) & -alignment)) {
        if (!memory_)
            throw std::bad_alloc();
    }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { std::free(memory_); }

    void clear() { std::fill_n(items_, size_, Item{}); }
    Item* data() const { return items_; }
    Item& operator[](std::size_t index) const { return items_[index]; }
    void archive(Archive& archive) { archive.bytes(items_, size_ * sizeof(Item)); }

private:
    static constexpr std::size_t alignment = 64;
    std::size_t size_;
    void* memory_;
    Item* items_;
};

template <class Sample>
struct View {
    PUCG_TYPES(Sample);
    Real* re;
    Real* im;

    PUCG_INLINE View operator+(std::ptrdiff_t offset) const { return {re + offset, im + offset}; }
    PUCG_INLINE Scalar operator[](std::ptrdiff_t at) const {
        if constexpr (S::complex)
            return {re[at], im[at]};
        else
            return {re[at]};
    }
    PUCG_INLINE Pack load(std::ptrdiff_t at) const {
        if constexpr (S::complex)
            return {S::load(re + at), S::load(im + at)};
        else
            return {S::load(re + at)};
    }
    PUCG_INLINE void set(std::ptrdiff_t at, Scalar value) const {
        re[at] = value.re;
        if constexpr (S::complex)
            im[at] = value.im;
    }
    PUCG_INLINE void store(std::ptrdiff_t at, Pack value) const {
        S::store(re + at, value.re);
        if constexpr (S::complex)
            S::store(im + at, value.im);
    }

    // The whole-vector operations below expect zeros from `count` to the end of its last vector.
    PUCG_INLINE void assign(View source, Real factor, int count) const {
        for (int i = 0; i < count; i += lanes)
            store(i, source.load(i).scaled(factor));
    }
    PUCG_INLINE void add(View source, Scalar factor, int count) const {
        for (int i = 0; i < count; i += lanes)
            store(i, load(i).plus(source.load(i), factor));
    }
    PUCG_INLINE Scalar dot(View other, int count) const {
        return S::total(products(other, count).plain());
    }
    PUCG_INLINE Scalar conj_dot(View other, int count) const {
        return S::total(products(other, count).first_conjugated());
    }
    PUCG_INLINE Real inner(View other, int count) const {
        return S::total(products(other, count).first_conjugated().re);
    }
    // Lane k is the dot product with row k, whose vector at i is row(k, i). Folding the sums of
    // many rows together is far cheaper than totalling each.
    template <int Rows = lanes, class Row>
    PUCG_INLINE Pack dots(int count, Row row, int first = 0) const {
        if constexpr (Rows > 4) {
            const Pack early = dots<Rows / 2>(count, row, first);
            return S::fold(early, dots<Rows / 2>(count, row, first + Rows / 2));
        } else {
            Pack sums[Rows];
            for (int i = 0; i < count; i += lanes) {
                const Pack factor = load(i);
                PUCG_UNROLL
                for (int k = 0; k < Rows; ++k)
                    sums[k] = sums[k].plus(row(first + k, i), factor);
            }
            if constexpr (Rows == 4)
                return S::fold(S::fold(sums[0], sums[1]), S::fold(sums[2], sums[3]));
            else
                return S::fold(sums[0], sums[1]);
        }
    }
    // From single precision, up to the end of the last vector.
    template <class Narrow>
    void widen(View<Narrow> source, int count) const {
        for (int i = 0; i < count; i += lanes) {
            S::store(re + i, Vectors<double>::load(source.re + i));
            if constexpr (S::complex)
                S::store(im + i, Vectors<double>::load(source.im + i));
        }
    }
    PUCG_INLINE void zero(int count) const {
        for (int i = 0; i < count; i += lanes)
            store(i, {});
    }
    // These need no zeros after `count`. A copy gets them.
    PUCG_INLINE void copy(View source, int count) const {
        for (int i = 0; i < count; i += lanes)
            store(i, source.load(i).where(S::first(count - i)));
    }
    PUCG_INLINE Real energy(int count) const {
        Vector sum{};
        int i = 0;
        for (; i + lanes <= count; i += lanes)
            sum += load(i).power();
        if (i < count)
            sum += load(i).where(S::first(count - i)).power();
        return S::total(sum);
    }

private:
    PUCG_INLINE typename S::Sum products(View other, int count) const {
        typename S::Sum sum;
        for (int i = 0; i < count; i += lanes)
            sum.add(load(i), other.load(i));
        return sum;
    }
};

// Has a spare vector at the end, so that a load or store may start at any element.
template <class Sample>
class Array : public View<Sample> {
    using S = Simd<Sample>;

public:
    explicit Array(int size) : parts_(pitch(size) * (S::complex ? 2 : 1)) {
        this->re = parts_.data();
        this->im = this->re + (S::complex ? pitch(size) : 0);
    }
    void clear() { parts_.clear(); }
    void archive(Archive& archive) { parts_.archive(archive); }

private:
    static std::size_t pitch(int size) {
        return (size + 2 * most_lanes - 1) / most_lanes * most_lanes;
    }

    Buffer<typename S::Real> parts_;
};

// exp(j (phase + frequency n)), for `count` values of n that fill whole groups of `most_lanes`.
template <class Real>
void fill_rotors(View<std::complex<Real>> rotors, double phase, double frequency, int count) {
    using Rotor = Number<double, true>;
    const Rotor step{std::cos(frequency), std::sin(frequency)};
    Rotor turn{1}, start{std::cos(phase), std::sin(phase)};
    for (int k = 0; k < most_lanes; ++k, turn = turn * step)
        rotors.set(k, {Real(turn.re), Real(turn.im)});
    for (int i = 0; i < most_lanes; i += Simd<Real>::lanes) {
        const auto first = rotors.load(i);
        Rotor later = start;
        for (int at = i; at < count; at += most_lanes, later = later * turn)
            rotors.store(at, first * Number<Real, true>{Real(later.re), Real(later.im)});
    }
}

// The sum of Count values, Count being a multiple of every vector's length.
template <int Count, class Real>
PUCG_INLINE Real sum_of(const Real* values) {
    using S = Simd<Real>;
    auto sum = S::load(values);
    for (int i = S::lanes; i < Count; i += S::lanes)
        sum += S::load(values + i);
    return S::total(sum);
}

} // namespace
} // namespace pucg
