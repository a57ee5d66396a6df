// Delays x by a time that may change from sample to sample, and never reads ahead.
#pragma once

#include "adapt/lines.hpp"
#include "sync/interpolator.hpp"

namespace pucg {
namespace {

template <class Sample>
class Delay {
    PUCG_TYPES(Sample);
    static constexpr int spare = 2 * FRAME, pitch = 2 * (MOST_DELAY + spare) + 66 * FRAME;

public:
    Delay(const Pulse& pulse, int inputs)
        : reach(pulse.width / 2), pulse_(pulse), inputs_(inputs), interpolator_(pulse),
          samples_(pulse.width ? inputs * pitch : 0) {}

    void reset() { now_ = {}; }
    void archive(Archive& archive) {
        archive(now_);
        for (int input = 0; input < inputs_ && running(); ++input)
            archive.bytes(&samples_[input * pitch], (now_.frame + FRAME) * sizeof(Sample));
    }

    bool running() const { return now_.frame > 0; }
    // Between frames, while the line holds x as it came.
    PUCG_RARE void start(const Line<Sample>& line) {
        now_.frame = spare;
        for (int input = 0; input < inputs_; ++input)
            for (int age = 0; age < spare; ++age)
                samples_[input * pitch + spare - 1 - age] =
                    S::to_sample(age < FRAME ? line.arrived()[age * inputs_ + input] : Scalar{});
    }
    void end_frame() {
        const int needed = int(now_.delay / one_sample) + spare;
        now_.frame += FRAME;
        if (now_.frame < 2 * needed + 64 * FRAME)
            return;
        for (int input = 0; input < inputs_; ++input)
            std::copy_n(&samples_[input * pitch + now_.frame - needed], needed,
                        &samples_[input * pitch]);
        now_.frame = needed;
    }
    // For the next frame: the delay at its start, and how much it grows by its end.
    void set(double delay, double growth) {
        now_.delay = std::llround(delay * one_sample);
        now_.growth = std::llround(growth * (one_sample / FRAME));
    }

    // Takes `count` samples, at most a vector, from this slot on, and returns as many.
    PUCG_OUTLINE Pack pass(int input, int slot, Pack values, int count) {
        Sample* const x = &samples_[input * pitch];
        const int first = now_.frame + slot;
        S::write(x + first, values, lanes);
        const std::int64_t step = one_sample - now_.growth;
        const std::int64_t position =
            (now_.frame - reach + 1) * one_sample - now_.delay + slot * step;
        if (std::min(now_.delay, now_.delay + FRAME * now_.growth) >= reach * one_sample)
            return interpolator_.read(x, position, step, count);
        // What has not yet arrived counts as zero.
        const std::int64_t width = pulse_.width, phases = pulse_.rows.size() / width - 1;
        for (int k = 0; k < count; ++k) {
            const std::int64_t at = position + k * step, whole = at >> 32;
            const double* row =
                &pulse_.rows[(((at & (one_sample - 1)) * phases + one_sample / 2) >> 32) * width];
            Sample sum = 0;
            for (int i = 0; i < std::min(width, first + k + 1 - whole); ++i)
                sum += x[whole + i] * Real(row[i]);
            values.re[k] = std::real(sum), values.im[k] = std::imag(sum);
        }
        return values;
    }

    const int reach; // the delay from which on the interpolator has all its samples

private:
    const Pulse& pulse_;
    const int inputs_;
    Interpolator<Sample> interpolator_;
    Buffer<Sample> samples_;
    struct {
        int frame = 0; // where this frame's samples go
        std::int64_t delay = 0, growth = 0;
    } now_;
};

} // namespace
} // namespace pucg
