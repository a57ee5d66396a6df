// Transforms for fast convolution, whose bins may come in any order.
//
// A signal is a polynomial modulo z^n - j, and each pass splits a modulus z^2m - t² into z^m - t
// and z^m + t. A real signal of 2n samples needs no pass of its own: with its second half as the
// imaginary part, that is the polynomial modulo z^2n + 1. What wraps round is discarded as usual.
#pragma once

#include "simd/arrays.hpp"

namespace pucg {
namespace {

template <class Part>
class Transform {
    using Complex = std::complex<Part>;
    PUCG_TYPES(Complex);

public:
    // Serves every power of two from 32 to `most_bins`.
    explicit Transform(int most_bins) : roots_(most_bins) {
        for (int node = 1; node < most_bins; ++node) {
            // The modulus of a node is z^m - exp(2 pi j cycles).
            double cycles = 0.25;
            for (int bit = 30 - __builtin_clz(node); bit >= 0; --bit)
                cycles = (cycles + (node >> bit & 1)) / 2;
            roots_.set(node,
                       {Real(std::cos(two_pi * cycles / 2)), Real(std::sin(two_pi * cycles / 2))});
        }
    }

    void forward(View<Complex> x, int bins, int node = 1) const {
        int size = bins;
        if (has_odd_pass(bins))
            pass<2, true>(x, bins, size, node), size /= 2, node *= 2;
        for (; size > (bins > cached ? cached : lanes); size /= 4, node *= 4)
            pass<4, true>(x, bins, size, node);
        if (size == lanes)
            return lane_passes<true>(x, bins, node);
        for (int at = 0; at < bins; at += size)
            forward(x + at, size, node++);
    }

    // Gives `bins` times the signal.
    void inverse(View<Complex> x, int bins, int node = 1) const {
        int size = bins > cached ? cached : lanes, first = node * (bins / size);
        if (size == lanes)
            lane_passes<false>(x, bins, first);
        for (int at = 0; at < bins && size > lanes; at += size)
            inverse(x + at, size, first + at / size);
        while (4 * size <= bins)
            pass<4, false>(x, bins, size *= 4, first /= 4);
        if (has_odd_pass(bins))
            pass<2, false>(x, bins, bins, node);
    }

private:
    // A part of this size stays in the first-level cache through all its passes.
    static constexpr int cached = lanes * (lanes == 16 ? 64 : 256);

    static bool has_odd_pass(int bins) { return __builtin_ctz(bins / lanes) % 2; }

    template <bool Forward, class Root>
    static PUCG_INLINE void butterfly(Pack& low, Pack& high, Root root) {
        const Pack other = Forward ? high * root : high, difference = low - other;
        low = low + other;
        high = Forward ? difference : difference * root.conj();
    }

    // One or two levels of splits, on parts of this size. The first part is this node.
    template <int Radix, bool Forward>
    PUCG_INLINE void pass(View<Complex> x, int bins, int size, std::ptrdiff_t node) const {
        const std::ptrdiff_t distance = size / Radix;
        const View<Complex> roots = roots_;
        for (const Real* end = x.re + bins; x.re < end; x = x + (size - distance), ++node) {
            const Scalar both = roots[node], low = roots[Radix / 2 * node], high{-low.im, low.re};
            for (const Real* last = x.re + distance; x.re < last; x = x + lanes) {
                Pack v[4];
                PUCG_UNROLL
                for (int k = 0; k < Radix; ++k)
                    v[k] = x.load(k * distance);
                if (Radix == 4 && Forward)
                    butterfly<true>(v[0], v[2], both), butterfly<true>(v[1], v[3], both);
                butterfly<Forward>(v[0], v[1], low), butterfly<Forward>(v[2], v[3], high);
                if (Radix == 4 && !Forward)
                    butterfly<false>(v[0], v[2], both), butterfly<false>(v[1], v[3], both);
                PUCG_UNROLL
                for (int k = 0; k < Radix; ++k)
                    x.store(k * distance, v[k]);
            }
        }
    }

    // The splits within a vector, on two vectors at a time. `node` is the first vector. A level
    // gets a pass of its own, since its chain of operations is as long as a processor can overlap.
    template <bool Forward, int Run = lanes / 2>
    PUCG_INLINE void lane_passes(View<Complex> x, int bins, int node) const {
        if constexpr (!Forward && Run > 1)
            lane_passes<false, Run / 2>(x, bins, 2 * node);
        View<Complex> roots = roots_ + node;
        for (std::ptrdiff_t i = 0, end = bins; i < end;
             i += 2 * lanes, roots = roots + lanes / Run) {
            Pack a = x.load(i), b = x.load(i + lanes);
            const Pack some = roots.load(0);
            if (Forward)
                S::template exchange<Run>(a, b);
            butterfly<Forward>(
                a, b, Pack{S::template spread<Run>(some.re), S::template spread<Run>(some.im)});
            if (!Forward)
                S::template exchange<Run>(a, b);
            x.store(i, a), x.store(i + lanes, b);
        }
        if constexpr (Forward && Run > 1)
            lane_passes<true, Run / 2>(x, bins, 2 * node);
    }

    Array<Complex> roots_;
};

// The same memory as samples or as bins.
template <class Sample>
struct Signal {
    using Real = typename Simd<Sample>::Real;
    using Complex = std::complex<Real>;
    static constexpr int bins_of(int length) { return Simd<Sample>::complex ? length : length / 2; }

    Real* parts;
    int bins;

    View<Sample> time() const { return {parts, parts + bins}; }
    View<Complex> spectrum() const { return {parts, parts + bins}; }
    void clear() const { std::fill_n(parts, 2 * bins, Real{}); }
    void forward(const Transform<Real>& transform) const { transform.forward(spectrum(), bins); }
    void inverse(const Transform<Real>& transform) const { transform.inverse(spectrum(), bins); }
    // Sets each vector of bins to bin(i).
    template <class Bin>
    PUCG_INLINE void fill(Bin bin) const {
        const View<Complex> to = spectrum();
        for (int i = 0, end = bins; i < end; i += Simd<Sample>::lanes)
            to.store(i, bin(i));
    }
    template <class Bin>
    PUCG_INLINE void fill_real(Bin bin) const {
        Real* const to = parts;
        for (int i = 0, end = bins; i < end; i += Simd<Sample>::lanes)
            Simd<Sample>::store(to + i, bin(i));
    }
    PUCG_INLINE auto operator[](int i) const { return spectrum().load(i); }
};

template <class Sample>
class Signals {
public:
    Signals(int count, int length)
        : bins_(Signal<Sample>::bins_of(length)), pitch_(2 * bins_ + 5 * most_lanes),
          parts_(count * pitch_) {}

    Signal<Sample> operator[](int index) const { return {parts_.data() + index * pitch_, bins_}; }
    void clear() { parts_.clear(); }
    void archive(Archive& archive) { parts_.archive(archive); }

private:
    int bins_;
    std::size_t pitch_; // not a power of two, which would put them all in the same cache sets
    Buffer<typename Signal<Sample>::Real> parts_;
};

} // namespace
} // namespace pucg
