// The delay lines, and the sums over them that filtering and learning need.
#pragma once

#include "simd/arrays.hpp"

#include <pucg/engine.hpp>

namespace pucg {
namespace {

// Outputs whose input is taken in at once.
constexpr int chunk_length = 256;

// The most outputs that an algorithm may learn from at once.
constexpr int longest_block(int taps) {
    return std::max(64, (2 * taps + 15) / 16 * 16);
}

// Time runs towards lower addresses, so that a regressor is a plain slice, newest sample first.
template <class Sample>
class Line {
    PUCG_TYPES(Sample);

public:
    Line(int taps, int stride, int history)
        : taps(taps), stride(stride), kept_((history + 1) * stride + taps + lanes),
          margin_(2 * lanes * stride), size_(margin_ + 2 * kept_ + 2 * chunk_length * stride),
          samples_(size_), powers_(size_ + lanes) {
        clear();
    }

    void clear() {
        samples_.clear();
        powers_.clear();
        newest_ = staged_to_ = size_ - kept_;
    }
    // The regressor of the output `age` outputs before the current one.
    PUCG_INLINE View<Sample> slice(int age = 0) const { return samples_ + position(age); }
    // |x|² of that slice; infinite where the input was not a usable number.
    PUCG_INLINE const Real* powers(int age = 0) const { return powers_.data() + position(age); }
    // Power of all the samples that arrived with the last `count` outputs.
    PUCG_INLINE Real arrived_energy(int count) const {
        const Real* from = powers_.data() + newest_;
        int left = count * stride;
        if (left == 1)
            return *from;
        Vector sum{};
        for (; left > 0; left -= lanes, from += lanes)
            sum += S::first(left) ? S::load(from) : Vector{};
        return S::total(sum);
    }

    void make_room(int outputs) {
        if (newest_ - outputs * stride >= margin_)
            return;
        const int to = size_ - kept_;
        std::copy_n(samples_.re + newest_, kept_, samples_.re + to);
        std::copy_n(samples_.im + newest_, kept_, samples_.im + to);
        std::copy_n(powers_.data() + newest_, kept_, powers_.data() + to);
        newest_ = to;
    }
    // Places input ahead of the current output; `advance` then moves on to it.
    void stage(const Sample* input, int outputs, bool scrub) {
        // Sums of larger powers would overflow.
        constexpr Real largest_power = std::numeric_limits<Real>::max() / Real(1e8);
        make_room(outputs);
        const int count = outputs * stride;
        staged_to_ = newest_ - count;
        for (int i = 0; i < count; i += lanes) {
            const Pack read = S::read(input + i, std::min(lanes, count - i));
            const Pack value{reversed(read.re), reversed(read.im)};
            const Vector power = value.power();
            const auto usable = power < largest_power;
            const int at = newest_ - i - lanes;
            samples_.store(at, scrub ? value.where(usable) : value);
            S::store(&powers_[at], usable ? power : S::splat(S::infinity));
        }
    }
    PUCG_INLINE bool has_staged() const { return newest_ > staged_to_; }
    PUCG_INLINE void advance(int outputs) { newest_ -= outputs * stride; }
    PUCG_INLINE void push(Scalar value) { samples_.set(--newest_, value); }
    void scale(Real factor) { samples_.assign(samples_, factor, size_); }

    // Filters the next `lanes` staged outputs, one in each lane.
    PUCG_INLINE Pack filter_ahead(View<Sample> weights) const {
        const View<Sample> u = slice(-1);
        const int step = stride;
        return weights.dots(taps, [=](int k, int i) PUCG_LAMBDA { return u.load(i - k * step); });
    }

    // sum[i] = Σ conj(u[i]) c over the last `count` outputs, where c = factors[age * step].
    // Overwrites the rest of the last vector with values of no meaning.
    void correlate(int count, View<Sample> factors, int step, View<Sample> sum) const {
        for_strips<S::strip>(S::padded(taps) / lanes, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = strip;
            typename S::Sum sums[width];
            View<Sample> u = slice() + first * lanes, factor = factors;
            for (int age = 0; age < count; ++age, u = u + stride, factor = factor + step) {
                PUCG_UNROLL
                for (int v = 0; v < width; ++v)
                    sums[v].add(u.load(v * lanes), factor[0]);
            }
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                sum.store((first + v) * lanes, sums[v].first_conjugated());
        });
    }

    const int taps, stride;

private:
    // An output sits on the first of its `stride` samples, as in a decimating FIR filter.
    PUCG_INLINE int position(int age) const { return newest_ + (age + 1) * stride - 1; }
    static PUCG_INLINE Vector reversed(Vector value) {
        return S::template pick<lanes - 1, -1>(value, value);
    }

    int kept_, margin_, size_, newest_ = 0, staged_to_ = 0;
    Array<Sample> samples_;
    Buffer<Real> powers_;
};

// The regressor u: the forward line followed by the line of past decisions.
template <class Sample>
class Lines {
    PUCG_TYPES(Sample);

public:
    explicit Lines(const Layout& layout)
        : taps(layout.forward_taps + layout.feedback_taps),
          forward(layout.forward_taps, layout.sps, longest_block(taps)),
          feedback(layout.feedback_taps, 1, layout.feedback_taps ? longest_block(taps) : 0) {}

    // Copies one regressor, with zeros after it.
    PUCG_INLINE void gather(int age, View<Sample> u) const {
        copy(forward.slice(age), forward.taps, u);
        copy(feedback.slice(age), feedback.taps, u + forward.taps);
    }
    // Gathers the current regressor and returns its dot product with the weights.
    PUCG_INLINE Scalar gather_and_filter(View<Sample> u, View<Sample> weights) const {
        if (feedback.taps) {
            gather(0, u);
            return u.dot(weights, taps);
        }
        const View<Sample> from = forward.slice();
        typename S::Sum sum;
        const auto take = [&](int at, Pack value) PUCG_LAMBDA {
            u.store(at, value);
            sum.add(value, weights.load(at));
        };
        int i = 0;
        for (; i + lanes < taps; i += lanes)
            take(i, from.load(i));
        take(i, from.load(i).where(S::first(taps - i)));
        return S::total(sum.plain());
    }
    // As Line::correlate, with zeros after the result.
    void correlate(int count, View<Sample> factors, int step, View<Sample> sum) const {
        forward.correlate(count, factors, step, sum);
        feedback.correlate(count, factors, step, sum + forward.taps);
        if (const int used = taps % lanes)
            sum.store(taps - used, sum.load(taps - used).where(S::first(used)));
    }

    const int taps;
    Line<Sample> forward, feedback;

private:
    static PUCG_INLINE void copy(View<Sample> from, int count, View<Sample> to) {
        for (int i = 0; i < count; i += lanes)
            to.store(i, from.load(i).where(S::first(count - i)));
    }
};

// The outputs since the algorithm last learned. They end with the lines' current output.
template <class Sample>
struct Block {
    const Lines<Sample>& lines;
    std::int64_t clock; // outputs since reset
    int count;
    View<Sample> u;               // the regressor, if count is 1
    View<Sample> targets, errors; // oldest first

    void correlate_errors(View<Sample> sum) const {
        lines.correlate(count, errors + (count - 1), -1, sum);
    }
};

} // namespace
} // namespace pucg
