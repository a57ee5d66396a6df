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
        if (bins == 2 * lanes)
            return split_pair(x, node);
        if (bins == 4 * lanes) {
            pass(x, bins / 2, [&](Pack* v) PUCG_LAMBDA { split(v[0], v[1], roots_[node]); }, Two{});
            split_pair(x, 2 * node);
            return split_pair(x + 2 * lanes, 2 * node + 1);
        }
        const Scalar both = roots_[node], low = roots_[2 * node], high = roots_[2 * node + 1];
        const auto twice = [&](Pack* v) PUCG_LAMBDA {
            split(v[0], v[2], both), split(v[1], v[3], both);
            split(v[0], v[1], low), split(v[2], v[3], high);
        };
        pass(x, bins / 4, twice, Four{});
        for (int k = 0; k < 4; ++k)
            forward(x + k * (bins / 4), bins / 4, 4 * node + k);
    }

    // Gives `bins` times the signal.
    void inverse(View<Complex> x, int bins, int node = 1) const {
        if (bins == 2 * lanes)
            return join_pair(x, node);
        if (bins == 4 * lanes) {
            join_pair(x, 2 * node);
            join_pair(x + 2 * lanes, 2 * node + 1);
            return pass(
                x, bins / 2, [&](Pack* v) PUCG_LAMBDA { join(v[0], v[1], roots_[node]); }, Two{});
        }
        for (int k = 0; k < 4; ++k)
            inverse(x + k * (bins / 4), bins / 4, 4 * node + k);
        const Scalar both = roots_[node], low = roots_[2 * node], high = roots_[2 * node + 1];
        const auto twice = [&](Pack* v) PUCG_LAMBDA {
            join(v[0], v[1], low), join(v[2], v[3], high);
            join(v[0], v[2], both), join(v[1], v[3], both);
        };
        pass(x, bins / 4, twice, Four{});
    }

private:
    using Two = std::integral_constant<int, 2>;
    using Four = std::integral_constant<int, 4>;

    template <class Root>
    static PUCG_INLINE void split(Pack& low, Pack& high, Root root) {
        const Pack turned = high * root;
        high = low - turned;
        low = low + turned;
    }
    template <class Root>
    static PUCG_INLINE void join(Pack& low, Pack& high, Root root) {
        const Pack difference = low - high;
        low = low + high;
        high = difference * root.conj();
    }
    template <class Butterfly, class Radix>
    static PUCG_INLINE void pass(View<Complex> x, int distance, Butterfly butterfly, Radix) {
        for (int i = 0; i < distance; i += lanes) {
            Pack values[Radix::value];
            PUCG_UNROLL
            for (int k = 0; k < Radix::value; ++k)
                values[k] = x.load(i + k * distance);
            butterfly(values);
            PUCG_UNROLL
            for (int k = 0; k < Radix::value; ++k)
                x.store(i + k * distance, values[k]);
        }
    }

    // The last passes stay in two vectors. Weaving them puts lane m in child m % Nodes.
    template <int Nodes>
    PUCG_INLINE Pack roots(int node) const {
        const Pack some = roots_.load(node * Nodes);
        return {S::template cycled<Nodes>(some.re), S::template cycled<Nodes>(some.im)};
    }
    template <int Nodes = 1>
    PUCG_INLINE void split_lanes(Pack& a, Pack& b, int node) const {
        split(a, b, roots<Nodes>(node));
        if constexpr (Nodes < lanes) {
            const Pack low{S::template weave<0>(a.re, b.re), S::template weave<0>(a.im, b.im)};
            b = {S::template weave<lanes / 2>(a.re, b.re),
                 S::template weave<lanes / 2>(a.im, b.im)};
            split_lanes<2 * Nodes>(a = low, b, node);
        }
    }
    template <int Nodes = lanes>
    PUCG_INLINE void join_lanes(Pack& a, Pack& b, int node) const {
        join(a, b, roots<Nodes>(node));
        if constexpr (Nodes > 1) {
            const Pack even{S::template pick<0, 2>(a.re, b.re), S::template pick<0, 2>(a.im, b.im)};
            b = {S::template pick<1, 2>(a.re, b.re), S::template pick<1, 2>(a.im, b.im)};
            join_lanes<Nodes / 2>(a = even, b, node);
        }
    }
    PUCG_INLINE void split_pair(View<Complex> x, int node) const {
        pass(x, lanes, [&](Pack* v) PUCG_LAMBDA { split_lanes(v[0], v[1], node); }, Two{});
    }
    PUCG_INLINE void join_pair(View<Complex> x, int node) const {
        pass(x, lanes, [&](Pack* v) PUCG_LAMBDA { join_lanes(v[0], v[1], node); }, Two{});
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
