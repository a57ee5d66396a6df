// The delay lines, and the sums over them that filtering and learning need.
#pragma once

#include "simd/arrays.hpp"
#include "tuning.hpp"

#include <pucg/engine.hpp>

namespace pucg {
namespace {

using namespace tuning;

constexpr int power_of_two_from(int least) {
    int power = 1;
    while (power < least)
        power *= 2;
    return power;
}

// The most outputs that a stored matrix learns from at once.
constexpr int longest_block(int taps) {
    return std::max(1, (LONGEST_MEMORY / BLOCKS_A_MEMORY * taps + FRAME / 2) / FRAME) * FRAME;
}

// Time runs towards lower addresses, so that a regressor is a plain slice, newest sample first.
// Several inputs are interleaved, which only makes the stride wider.
template <class Sample>
class Line {
    PUCG_TYPES(Sample);

public:
    Line(int taps_each, int sps, int inputs, int history)
        : inputs(inputs), sps(sps), taps(taps_each * inputs), stride(sps * inputs),
          kept_((history + 1) * stride + taps + most_lanes), margin_(2 * most_lanes * stride),
          size_(margin_ + 2 * kept_ + 8 * FRAME * stride), samples_(size_), newest_(size_ - kept_),
          staged_to_(newest_) {}

    void clear() {
        newest_ = staged_to_ = size_ - kept_;
        (samples_ + newest_).zero(kept_);
    }
    void archive(Archive& archive) { archive(samples_, newest_, staged_to_); }

    // Copies what the last `outputs` of a single-precision line saw.
    template <class Narrow>
    void widen(const Line<Narrow>& line, int outputs) {
        arrived().widen(line.arrived(), outputs * stride + taps);
    }

    // The regressor of the output `age` outputs before the current one. An output sits on the first
    // of its `sps` samples, as in a decimating FIR filter.
    PUCG_INLINE View<Sample> slice(int age = 0) const {
        return samples_ + (newest_ + (age + 1) * stride - inputs);
    }
    // All the samples that have arrived, newest first.
    PUCG_INLINE View<Sample> arrived() const { return samples_ + newest_; }

    PUCG_INLINE void make_room(int outputs) {
        if (newest_ - outputs * stride >= margin_)
            return;
        const int to = size_ - kept_;
        std::copy_n(samples_.re + newest_, kept_, samples_.re + to);
        std::copy_n(samples_.im + newest_, kept_, samples_.im + to);
        newest_ = to;
    }
    // Places one input's samples, source(i) for each vector of them, ahead of the current output.
    // `advance` then moves on to them.
    template <class Source>
    PUCG_INLINE void stage(int input, int outputs, Source source) {
        const int count = outputs * sps;
        const View<Sample> next = samples_ + newest_;
        staged_to_ = newest_ - outputs * stride;
        for (int i = 0; i < count; i += lanes) {
            const Pack value = source(i);
            if (inputs == 1)
                next.store(-i - lanes, {S::reversed(value.re), S::reversed(value.im)});
            else
                for (int k = 0; k < lanes; ++k)
                    next.set(input - (i + k + 1) * inputs, {value.re[k], value.im[k]});
        }
    }
    // Forgets the newest samples, with none staged. The oldest of the history are then stale.
    PUCG_RARE void rewind(int outputs) {
        const int by = outputs * stride;
        std::copy_n(samples_.re + newest_ + by, kept_ - by, samples_.re + newest_);
        if constexpr (S::complex)
            std::copy_n(samples_.im + newest_ + by, kept_ - by, samples_.im + newest_);
    }
    PUCG_INLINE bool has_staged() const { return newest_ > staged_to_; }
    PUCG_INLINE void advance(int outputs) { newest_ -= outputs * stride; }
    PUCG_INLINE void push(Scalar value) { samples_.set(--newest_, value); }
    PUCG_INLINE void push(Pack values, int count) {
        samples_.store(newest_ - lanes, {S::reversed(values.re), S::reversed(values.im)});
        newest_ -= count;
    }

    // Filters `lanes` outputs, one in each lane, from the one of this age on.
    PUCG_INLINE Pack filter(View<Sample> weights, int age) const {
        const View<Sample> u = slice(age);
        const int step = stride;
        return weights.dots(taps, [=](int k, int i) PUCG_LAMBDA { return u.load(i - k * step); });
    }
    // The same with a stride of one, for weights that need no zeros after them.
    PUCG_INLINE Pack convolve(View<Sample> weights, int age) const {
        const View<Sample> u = slice(age) + (1 - lanes);
        typename S::Sum even, odd;
        int i = 0;
        for (; i + 1 < taps; i += 2) {
            even.add(u.load(i), weights[i]);
            odd.add(u.load(i + 1), weights[i + 1]);
        }
        if (i < taps)
            even.add(u.load(i), weights[i]);
        const Pack sum = even.plain() + odd.plain();
        return {S::reversed(sum.re), S::reversed(sum.im)};
    }

    struct Moments {
        Scalar mean;
        Real power;
    };
    // Of one input over the last frame.
    PUCG_INLINE Moments moments(int input) const {
        const View<Sample> x = arrived();
        const Real share = Real(1) / Real(FRAME * sps);
        if (inputs > 1) {
            Moments sums{};
            for (int i = input; i < FRAME * stride; i += inputs)
                sums = {sums.mean + x[i], sums.power + x[i].power()};
            return {sums.mean.scaled(share), sums.power * share};
        }
        Pack sum;
        Vector energy{};
        for (int i = 0; i < FRAME * stride; i += lanes) {
            sum = sum + x.load(i);
            energy += x.load(i).power();
        }
        return {S::total(sum).scaled(share), S::total(energy) * share};
    }

    // One entry of each regressor in time order, from the output of age `first` on.
    void copy_out(int entry, int first, int count, View<Sample> to) const {
        const View<Sample> from = slice(first) + entry;
        int k = 0;
        for (; stride == 1 && k + lanes <= count; k += lanes) {
            const Pack value = from.load(1 - lanes - k);
            to.store(k, {S::reversed(value.re), S::reversed(value.im)});
        }
        for (; k < count; ++k)
            to.set(k, from[-k * stride]);
    }

    const int inputs, sps, taps, stride;

private:
    const int kept_, margin_, size_;
    Array<Sample> samples_;
    int newest_, staged_to_;
};

template <class Sample>
struct Correlation {
    View<Sample> factors;
    int step;
    View<Sample> sum;
};

// For each of the jobs, sum[i] = Σ conj(rows[k * row_step + i]) factors[k * step], over k below
// `count`. Overwrites the rest of the last vector with values of no meaning.
template <int Jobs, class Sample>
void correlate(View<Sample> rows, int row_step, int size, int count,
               const Correlation<Sample>* jobs, int at = 0) {
    using S = Simd<Sample>;
    constexpr int lanes = S::lanes, registers = vector_bytes == 64 ? 32 : 16;
    constexpr int widest = std::max(
        1, std::min(S::strip, (S::complex ? 1 : 2) * registers / (Jobs == 3 ? 6 : 4) / Jobs));
    for_strips<widest>(S::padded(size) / lanes, [&](auto strip, int first) PUCG_LAMBDA {
        constexpr int width = strip;
        Sums<Sample, width, Jobs> sums[Jobs];
        View<Sample> row = rows + first * lanes;
        for (std::ptrdiff_t k = 0; k < count; ++k, row = row + row_step) {
            typename S::Pack values[width];
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                values[v] = row.load(v * lanes);
            PUCG_UNROLL
            for (int job = 0; job < Jobs; ++job)
                sums[job].add_conjugated([&](int v) PUCG_LAMBDA { return values[v]; },
                                         jobs[job].factors[k * jobs[job].step]);
        }
        PUCG_UNROLL
        for (int job = 0; job < Jobs; ++job) {
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                jobs[job].sum.store(at + (first + v) * lanes, sums[job].conjugated(v));
        }
    });
}

// The regressor u: the forward line followed by the line of past decisions.
template <class Sample>
class Lines {
    PUCG_TYPES(Sample);

public:
    Lines(const Layout& layout, int history)
        : taps(layout.forward_taps * layout.inputs + layout.feedback_taps),
          forward(layout.forward_taps, layout.sps, layout.inputs, history),
          feedback(layout.feedback_taps, 1, 1, layout.feedback_taps ? history : 0) {}

    void clear() {
        forward.clear();
        feedback.clear();
    }
    void archive(Archive& archive) { archive(forward, feedback); }

    Layout layout() const {
        Layout shape;
        shape.forward_taps = forward.taps / forward.inputs, shape.feedback_taps = feedback.taps;
        shape.sps = forward.sps, shape.inputs = forward.inputs;
        return shape;
    }

    // Taps of one source share a level. The sources are the inputs, and then the decisions.
    int sources() const { return forward.inputs + (feedback.taps > 0); }
    template <class Body>
    PUCG_INLINE void for_taps_of(int source, Body body) const {
        const bool input = source < forward.inputs;
        const int end = input ? forward.taps : taps, step = input ? forward.inputs : 1;
        for (int i = input ? source : forward.taps; i < end; i += step)
            body(i);
    }
    // Where users see tap i: each input's taps stand together.
    int shown_at(int i) const {
        const int inputs = forward.inputs;
        return i < forward.taps ? i % inputs * (forward.taps / inputs) + i / inputs : i;
    }

    // The feedback line already holds the current output's own decision.
    PUCG_INLINE View<Sample> decisions(int age) const { return feedback.slice(age + 1); }
    // Copies one regressor, with zeros after it.
    PUCG_INLINE void gather(int age, View<Sample> u) const {
        u.copy(forward.slice(age), forward.taps);
        (u + forward.taps).copy(decisions(age), feedback.taps);
    }
    // Moves on by one output, gathers its regressor, and returns the product with the weights.
    PUCG_INLINE Scalar step(View<Sample> u, View<Sample> weights) {
        forward.advance(1);
        if (feedback.taps) {
            u.copy(forward.slice(), forward.taps);
            (u + forward.taps).copy(decisions(-1), feedback.taps);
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
    // Correlates the last `count` regressors, newest first, and puts zeros after each sum.
    template <int Jobs>
    void correlate(int count, const Correlation<Sample>* jobs) const {
        pucg::correlate<Jobs>(forward.slice(), forward.stride, forward.taps, count, jobs);
        if (feedback.taps)
            pucg::correlate<Jobs>(decisions(0), 1, feedback.taps, count, jobs, forward.taps);
        const int used = taps % lanes;
        for (int job = 0; job < Jobs && used; ++job)
            jobs[job].sum.store(taps - used, jobs[job].sum.load(taps - used).where(S::first(used)));
    }

    const int taps;
    Line<Sample> forward, feedback;
};

// The outputs since the algorithm last learned. They end with the lines' current output.
template <class Sample>
struct Block {
    const Lines<Sample>& lines;
    std::int64_t clock; // outputs since reset
    int count;
    View<Sample> u;               // the regressor, if count is 1
    View<Sample> targets, errors; // oldest first
    double weight = 1;            // below 1 if the block is in doubt
    double negligible = NEGLIGIBLE_ERROR;
    double least_memory = 0; // outputs: a floor for a self-tuned memory, which may pass its limit
    double least_energy = 0; // a floor for that of a regressor, where it divides

    bool exact() const { return errors.energy(count) < negligible * targets.energy(count); }

    // For gradient = Σ conj(u) e.
    Correlation<Sample> with_errors(View<Sample> gradient) const {
        return {errors + (count - 1), -1, gradient};
    }
};

} // namespace
} // namespace pucg
