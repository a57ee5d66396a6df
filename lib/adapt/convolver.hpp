// A long FIR filter with no latency, for taps that stand still over a block.
//
// What came before the block enters by one transform. Within it, each finished run of 64, 128,
// 256... samples adds its effect on the next run of the same length. The rest is summed directly.
#pragma once

#include "adapt/lines.hpp"
#include "simd/fft.hpp"

namespace pucg {
namespace {

template <class Sample>
class Convolver {
    PUCG_TYPES(Sample);
    using Wave = Signal<Sample>;
    static constexpr int head = FRAME;

public:
    Convolver(const Line<Sample>& line, const Transform<Real>& transform)
        : inputs_(line.inputs), taps_(line.taps / inputs_), span_(power_of_two_from(taps_)),
          transform_(transform), spectra_(inputs_, 4 * span_), work_(2, 2 * span_), ahead_(span_),
          head_taps_(inputs_ * head_pitch) {}

    void archive(Archive& archive) { archive(ahead_, length_, done_); }
    // After loading, since the order of bins differs between kernels.
    void take_taps(View<Sample> taps) {
        for (int input = 0; input < inputs_; ++input) {
            for (int run = head; run <= span_; run *= 2) {
                if (run >= length_ && run < span_)
                    continue;
                const Wave spectrum = taps_for(input, run);
                const int count = std::min(taps_, 2 * run);
                spectrum.clear();
                copy_taps(taps, input, count, Real(1) / Real(spectrum.bins), spectrum.time());
                spectrum.forward(transform_);
            }
            copy_taps(taps, input, head, 1, head_taps_ + (input * head_pitch + most_lanes));
        }
    }

    void open(const Line<Sample>& line, View<Sample> taps, int length) {
        length_ = length, done_ = 0;
        take_taps(taps);
        ahead_.zero(length);
        add_run(line, span_, length);
    }

    // Outputs that `filter` may be asked for at once.
    int room() const { return head - done_ % head; }
    // The next `count` outputs, to which the line has just advanced.
    Pack filter(const Line<Sample>& line, int count) {
        const int known = done_ % head + count;
        typename S::Sum sums[2];
        for (int input = 0; input < inputs_; ++input) {
            // Lane k takes sample j of the run with tap done + k - j, which is zero if negative.
            const View<Sample> x = line.arrived() + ((known - 1) * inputs_ + input);
            const View<Sample> taps = head_taps_ + (input * head_pitch + most_lanes + done_ % head);
            int j = 0;
            for (; j + 1 < known; j += 2) {
                sums[0].add(taps.load(-j), x[-j * inputs_]);
                sums[1].add(taps.load(-j - 1), x[(-j - 1) * inputs_]);
            }
            if (j < known)
                sums[0].add(taps.load(-j), x[-j * inputs_]);
        }
        const Pack outputs = ahead_.load(done_) + (sums[0].plain() + sums[1].plain());
        done_ += count;
        if (done_ % head == 0 && done_ < length_)
            add_run(line, done_ & -done_, done_ & -done_);
        return outputs;
    }

private:
    static constexpr int head_pitch = head + 2 * most_lanes;

    Wave taps_for(int input, int run) const {
        const int bins = Wave::bins_of(2 * run);
        return {spectra_[input].parts + 2 * bins - 2 * Wave::bins_of(2 * head), bins};
    }
    void copy_taps(View<Sample> taps, int input, int count, Real scale, View<Sample> to) const {
        if (inputs_ == 1)
            return to.assign(taps, scale, count);
        for (int k = 0; k < count; ++k)
            to.set(k, taps[k * inputs_ + input].scaled(scale));
    }

    // Adds the effect of the last `run` samples on the next `count` outputs.
    PUCG_OUTLINE void add_run(const Line<Sample>& line, int run, int count) {
        const Wave x{work_[0].parts, Wave::bins_of(2 * run)}, sum{work_[1].parts, x.bins};
        for (int input = 0; input < inputs_; ++input) {
            const Wave taps = taps_for(input, run);
            line.copy_out(input, run - 1, run, x.time());
            (x.time() + run).zero(run);
            x.forward(transform_);
            sum.fill([&](int i) PUCG_LAMBDA {
                return input ? sum[i].plus(x[i], taps[i]) : x[i] * taps[i];
            });
        }
        sum.inverse(transform_);
        (ahead_ + done_).add(sum.time() + run, {1}, count);
    }

    const int inputs_, taps_, span_;
    const Transform<Real>& transform_;
    Signals<Sample> spectra_, work_;
    Array<Sample> ahead_, head_taps_;
    int length_ = 0, done_ = 0;
};

} // namespace
} // namespace pucg
