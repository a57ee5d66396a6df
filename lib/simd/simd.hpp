// Real or complex arithmetic on scalars and vectors, in GCC/Clang vector extensions.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define PUCG_INLINE inline __attribute__((always_inline))
#define PUCG_RARE __attribute__((noinline, cold))
#define PUCG_OUTLINE __attribute__((noinline))
#define PUCG_LAMBDA __attribute__((always_inline))
#define PUCG_UNROLL _Pragma("GCC unroll 16")

namespace pucg {
namespace {

constexpr int vector_bytes = PUCG_VECTOR_BYTES;
// Stored sizes use this in place of a kernel's own lanes, so that any kernel can load them.
constexpr int most_lanes = 16;
constexpr double two_pi = 6.283185307179586;

// Part is a scalar or a vector. With Complex false, `im` stays zero and the compiler drops it.
template <class Part, bool Complex>
struct Number {
    Part re{}, im{};

    PUCG_INLINE Number operator+(Number b) const { return {re + b.re, im + b.im}; }
    PUCG_INLINE Number operator-(Number b) const { return {re - b.re, im - b.im}; }
    PUCG_INLINE Number operator-() const { return {-re, -im}; }
    PUCG_INLINE Number conj() const { return {re, -im}; }

    template <class Factor>
    PUCG_INLINE Number scaled(Factor factor) const {
        if constexpr (Complex)
            return {re * factor, im * factor};
        else
            return {re * factor};
    }
    template <class Other>
    PUCG_INLINE Number operator*(Number<Other, Complex> b) const {
        if constexpr (Complex)
            return {re * b.re - im * b.im, re * b.im + im * b.re};
        else
            return {re * b.re};
    }
    // this + a * b, ordered so that every product fuses with an addition.
    template <class Other>
    PUCG_INLINE Number plus(Number a, Number<Other, Complex> b) const {
        if constexpr (Complex)
            return {re + a.re * b.re - a.im * b.im, im + a.re * b.im + a.im * b.re};
        else
            return {re + a.re * b.re};
    }
    // The real part of conj(this) * b.
    PUCG_INLINE Part inner(Number b) const {
        if constexpr (Complex)
            return re * b.re + im * b.im;
        else
            return re * b.re;
    }
    PUCG_INLINE Part power() const { return inner(*this); }

    PUCG_INLINE Number<double, Complex> wide() const { return {re, im}; }

    template <class Mask>
    PUCG_INLINE Number where(Mask keep, Number otherwise = {}) const {
        return {keep ? re : otherwise.re, keep ? im : otherwise.im};
    }
};

// A sum of products in four independent parts, so that no multiply-add waits for another.
template <class Part, bool Complex>
struct Products {
    Part rr{}, ii{}, ri{}, ir{};

    template <class Other>
    PUCG_INLINE void add(Number<Part, Complex> a, Number<Other, Complex> b) {
        rr += a.re * b.re;
        if constexpr (Complex) {
            ii += a.im * b.im;
            ri += a.re * b.im;
            ir += a.im * b.re;
        }
    }
    PUCG_INLINE Number<Part, Complex> plain() const { return {rr - ii, ri + ir}; }
    PUCG_INLINE Number<Part, Complex> first_conjugated() const { return {rr + ii, ri - ir}; }
};

// Spelled out, because GCC drops a vector attribute from a type that depends on a template.
template <class Real>
struct Vectors;
template <>
struct Vectors<float> {
    typedef float Vector __attribute__((vector_size(vector_bytes)));
    typedef float Unaligned __attribute__((vector_size(vector_bytes), aligned(4)));
    typedef std::int32_t Mask __attribute__((vector_size(vector_bytes)));
    static PUCG_INLINE Vector load(const float* from) {
        return *reinterpret_cast<const Unaligned*>(from);
    }
    static PUCG_INLINE void store(float* to, Vector value) {
        *reinterpret_cast<Unaligned*>(to) = value;
    }
};
template <>
struct Vectors<double> {
    typedef double Vector __attribute__((vector_size(vector_bytes)));
    typedef double Unaligned __attribute__((vector_size(vector_bytes), aligned(8)));
    typedef std::int64_t Mask __attribute__((vector_size(vector_bytes)));
    static PUCG_INLINE Vector load(const double* from) {
        return *reinterpret_cast<const Unaligned*>(from);
    }
    static PUCG_INLINE Vector load(const float* from) {
        typedef float Half __attribute__((vector_size(vector_bytes / 2), aligned(4)));
        return __builtin_convertvector(*reinterpret_cast<const Half*>(from), Vector);
    }
    static PUCG_INLINE void store(double* to, Vector value) {
        *reinterpret_cast<Unaligned*>(to) = value;
    }
};

template <class Sample>
struct Simd {
    using Real = decltype(std::real(Sample{}));
    static constexpr bool complex = !std::is_same_v<Real, Sample>;
    static constexpr int lanes = vector_bytes / sizeof(Real);
    // Vectors worked on together: enough sums in flight to hide latency, few enough for registers.
    static constexpr int strip = complex ? 4 : 8;
    static constexpr Real infinity = std::numeric_limits<Real>::infinity();

    using Vector = typename Vectors<Real>::Vector;
    using Mask = typename Vectors<Real>::Mask;
    using Scalar = Number<Real, complex>;
    using Pack = Number<Vector, complex>;
    using Sum = Products<Vector, complex>;

    static constexpr int padded(int count) { return (count + lanes - 1) / lanes * lanes; }
    static PUCG_INLINE Vector load(const Real* from) { return Vectors<Real>::load(from); }
    static PUCG_INLINE void store(Real* to, Vector value) { Vectors<Real>::store(to, value); }
    static PUCG_INLINE Vector splat(Real value) { return value - Vector{}; }
    static PUCG_INLINE Vector ramp() { return ramp(Lanes{}); }
    // True in the lowest `count` lanes.
    static PUCG_INLINE Mask first(int count) { return ramp() < Real(count); }

    // Lane k of the result is lane Start + k * Step of a followed by b.
    template <int Start, int Step>
    static PUCG_INLINE Vector pick(Vector a, Vector b) {
        return pick<Start, Step>(a, b, Lanes{});
    }
    // Adds neighbouring lanes: a's sums fill the low half and b's the high half.
    static PUCG_INLINE Pack fold(Pack a, Pack b) {
        Pack sums{pick<0, 2>(a.re, b.re) + pick<1, 2>(a.re, b.re)};
        if constexpr (complex)
            sums.im = pick<0, 2>(a.im, b.im) + pick<1, 2>(a.im, b.im);
        return sums;
    }
    template <int Half = lanes / 2>
    static PUCG_INLINE Real total(Vector value) {
        if constexpr (Half == 0)
            return value[0];
        else
            return total<Half / 2>(value + swap<Half>(value, Lanes{}));
    }
    static PUCG_INLINE Scalar total(Pack value) {
        if constexpr (complex)
            return {total(value.re), total(value.im)};
        else
            return {total(value.re)};
    }
    // To the nearest whole number, by pushing the fraction out of the mantissa.
    template <class Part>
    static PUCG_INLINE Part round(Part value) {
        constexpr Real shift = Real(1.5) / std::numeric_limits<Real>::epsilon();
        return (value + shift) - shift;
    }

    // Bit k is whether a[k] < b[k].
    static PUCG_INLINE unsigned below(Vector a, Vector b) {
#if defined(__AVX512F__)
        if constexpr (lanes == 16)
            return _mm512_cmplt_ps_mask(a, b);
#elif defined(__AVX2__)
        if constexpr (lanes == 8)
            return _mm256_movemask_ps(Vector(a < b));
#endif
        unsigned bits = 0;
        PUCG_UNROLL
        for (int k = 0; k < lanes; ++k)
            bits |= unsigned(a[k] < b[k]) << k;
        return bits;
    }
    static PUCG_INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }
    template <int Half = lanes / 2>
    static PUCG_INLINE Real largest(Vector value) {
        if constexpr (Half == 0)
            return value[0];
        else
            return largest<Half / 2>(larger(value, swap<Half>(value, Lanes{})));
    }
    static PUCG_INLINE Vector root(Vector value) {
#if defined(__AVX512F__)
        if constexpr (lanes == 16)
            return _mm512_maskz_sqrt_ps(0xffff, value);
#elif defined(__AVX2__)
        if constexpr (lanes == 8)
            return _mm256_sqrt_ps(value);
#endif
        PUCG_UNROLL
        for (int k = 0; k < lanes; ++k)
            value[k] = std::sqrt(value[k]);
        return value;
    }
    static PUCG_INLINE Vector reversed(Vector value) { return pick<lanes - 1, -1>(value, value); }
    // Lanes of a and b in turn, from lane Start on.
    template <int Start>
    static PUCG_INLINE Vector weave(Vector a, Vector b) {
        return weave<Start>(a, b, Lanes{});
    }
    // Each of the lowest lanes, Times times.
    template <int Times>
    static PUCG_INLINE Vector spread(Vector value) {
        return spread<Times>(value, Lanes{});
    }
    // Swaps the odd runs of Run lanes in a with the even ones in b.
    template <int Run>
    static PUCG_INLINE void exchange(Pack& a, Pack& b) {
        const Pack even{runs<Run, 0>(a.re, b.re, Lanes{}), runs<Run, 0>(a.im, b.im, Lanes{})};
        b = {runs<Run, 1>(a.re, b.re, Lanes{}), runs<Run, 1>(a.im, b.im, Lanes{})};
        a = even;
    }
    static PUCG_INLINE Pack splat(Scalar value) { return {splat(value.re), splat(value.im)}; }

    static PUCG_INLINE Scalar from_sample(Sample value) {
        return {std::real(value), std::imag(value)};
    }
    static PUCG_INLINE Sample to_sample(Scalar value) {
        if constexpr (complex)
            return {value.re, value.im};
        else
            return value.re;
    }
    // Reads `count` (at most `lanes`) of the caller's samples.
    static PUCG_INLINE Pack read(const Sample* from, int count) {
        if (count >= lanes)
            return read(from);
        Sample some[lanes] = {};
        std::copy_n(from, count, some);
        return read(some);
    }
    static PUCG_INLINE void write(Sample* to, Pack value, int count) {
        if (count >= lanes)
            return write(to, value);
        Sample some[lanes];
        write(some, value);
        std::copy_n(some, count, to);
    }
    // Calls body(first, how many) for each vector of `count` values. Only the last may be short.
    template <class Body>
    static PUCG_INLINE void for_vectors(std::size_t count, Body body) {
        std::size_t at = 0;
        for (; at + lanes <= count; at += lanes)
            body(at, lanes);
        if (at < count)
            body(at, int(count - at));
    }
    static PUCG_INLINE Scalar mean(const Sample* values, std::size_t count) {
        Pack sum;
        for_vectors(count, [&](std::size_t at, int some)
                               PUCG_LAMBDA { sum = sum + read(values + at, some); });
        return total(sum).scaled(Real(1) / Real(count));
    }

private:
    using Lanes = std::make_integer_sequence<int, lanes>;

    template <int... Index>
    static PUCG_INLINE Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
        return __builtin_shufflevector(a, b, Index...);
#else
        return __builtin_shuffle(a, b, Mask{Index...});
#endif
    }
    template <int... K>
    static PUCG_INLINE Vector ramp(std::integer_sequence<int, K...>) {
        return Vector{Real(K)...};
    }
    template <int Start, int Step, int... K>
    static PUCG_INLINE Vector pick(Vector a, Vector b, std::integer_sequence<int, K...>) {
        return shuffle<(Start + K * Step)...>(a, b);
    }
    template <int Distance, int... K>
    static PUCG_INLINE Vector swap(Vector a, std::integer_sequence<int, K...>) {
        return shuffle<(K ^ Distance)...>(a, a);
    }
    template <int Start, int... K>
    static PUCG_INLINE Vector weave(Vector a, Vector b, std::integer_sequence<int, K...>) {
        return shuffle<(Start + K / 2 + K % 2 * lanes)...>(a, b);
    }
    template <int Times, int... K>
    static PUCG_INLINE Vector spread(Vector a, std::integer_sequence<int, K...>) {
        return shuffle<(K / Times)...>(a, a);
    }
    template <int Run, int Odd, int... K>
    static PUCG_INLINE Vector runs(Vector a, Vector b, std::integer_sequence<int, K...>) {
        return shuffle<((K & ~Run) + Odd * Run + (K & Run ? lanes : 0))...>(a, b);
    }
    static PUCG_INLINE Pack read(const Sample* from) {
        const Real* parts = reinterpret_cast<const Real*>(from);
        if constexpr (complex) {
            const Vector low = load(parts), high = load(parts + lanes);
            return {pick<0, 2>(low, high), pick<1, 2>(low, high)};
        } else {
            return {load(parts)};
        }
    }
    static PUCG_INLINE void write(Sample* to, Pack value) {
        Real* parts = reinterpret_cast<Real*>(to);
        if constexpr (complex) {
            store(parts, weave<0>(value.re, value.im, Lanes{}));
            store(parts + lanes, weave<lanes / 2>(value.re, value.im, Lanes{}));
        } else {
            store(parts, value.re);
        }
    }
};

// Brings the vocabulary of Simd<Sample> into a class template.
#define PUCG_TYPES(Sample)                                                                         \
    using S = Simd<Sample>;                                                                        \
    using Real = typename S::Real;                                                                 \
    using Vector = typename S::Vector;                                                             \
    using Scalar = typename S::Scalar;                                                             \
    using Pack = typename S::Pack;                                                                 \
    static constexpr int lanes = S::lanes

// Width sums of vectors times a common factor. Narrow strips keep four parts for each, to hide the
// latency; wide ones keep two, to stay within 16 registers.
template <class Sample, int Width, int Together = 1>
class Sums {
    PUCG_TYPES(Sample);

public:
    template <class Source>
    PUCG_INLINE void add(Source source, Scalar factor) {
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v) {
            if constexpr (in_parts)
                sums_[v].add(source(v), factor);
            else
                sums_[v] = sums_[v].plus(source(v), factor);
        }
    }
    PUCG_INLINE Pack operator[](int v) const {
        if constexpr (in_parts)
            return sums_[v].plain();
        else
            return sums_[v];
    }

    // The same with each vector conjugated.
    template <class Source>
    PUCG_INLINE void add_conjugated(Source source, Scalar factor) {
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v) {
            if constexpr (in_parts)
                sums_[v].add(source(v), factor);
            else
                sums_[v] = sums_[v].plus(source(v).conj(), factor);
        }
    }
    PUCG_INLINE Pack conjugated(int v) const {
        if constexpr (in_parts)
            return sums_[v].first_conjugated();
        else
            return sums_[v];
    }

private:
    static constexpr bool in_parts = Width * Together <= (vector_bytes == 64 ? 4 : 2);
    std::conditional_t<in_parts, typename S::Sum, Pack> sums_[Width];
};

constexpr double square(double value) {
    return value * value;
}

// Covers `vectors` vectors with calls of body(width, first vector), width a compile-time constant.
template <int Widest, class Body>
PUCG_INLINE void for_strips(int vectors, Body body, int start = 0) {
    for (; start + Widest <= vectors; start += Widest)
        body(std::integral_constant<int, Widest>{}, start);
    if constexpr (Widest > 1)
        for_strips<Widest / 2>(vectors, body, start);
}

// Denormal operands cost a hundred cycles each on many processors, and silence produces them.
class FlushDenormals {
public:
#if defined(__x86_64__)
    FlushDenormals() : saved_(__builtin_ia32_stmxcsr()) { __builtin_ia32_ldmxcsr(saved_ | 0x8040); }
    ~FlushDenormals() { __builtin_ia32_ldmxcsr(saved_); }

private:
    unsigned saved_;
#elif defined(__aarch64__)
    FlushDenormals() {
        asm volatile("mrs %0, fpcr" : "=r"(saved_));
        asm volatile("msr fpcr, %0" : : "r"(saved_ | 1 << 24) : "memory");
    }
    ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(saved_) : "memory"); }

private:
    std::uint64_t saved_;
#endif
};

} // namespace
} // namespace pucg
