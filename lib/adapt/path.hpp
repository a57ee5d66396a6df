// One estimate of the path from x to d: its taps, their learner, and their outputs.
#pragma once

#include "adapt/adapter.hpp"
#include "adapt/convolver.hpp"

namespace pucg {
namespace {

template <class Sample>
class Path : public Adapter<Sample> {
    PUCG_TYPES(Sample);

public:
    // With a transform, it works by FFT.
    Path(const Lines<Sample>& lines, int most_outputs, Method method,
         const Transform<Real>* transform)
        : Adapter<Sample>(lines, most_outputs), outputs(FRAME) {
        if (transform) {
            convolver_ = std::make_unique<Convolver<Sample>>(lines.forward, *transform);
            this->learner = std::make_unique<LongCg<Sample>>(lines, *transform);
        } else {
            this->learner = this->make_learner(method, lines);
        }
    }

    void archive(Archive& archive) {
        Adapter<Sample>::archive(archive);
        archive(outputs);
        if (convolver_)
            archive(*convolver_);
        if (convolver_ && archive.loading())
            convolver_->take_taps(this->taps);
    }

    PUCG_INLINE void open(const Line<Sample>& line, int wanted, int slot) {
        Adapter<Sample>::open(wanted, convolver_ ? 0 : slot % GROUP);
        if (convolver_)
            convolver_->open(line, this->taps, wanted);
    }
    PUCG_INLINE int room() const {
        const int left = Adapter<Sample>::room();
        return convolver_ ? std::min(left, convolver_->room()) : left;
    }
    // The next `count` outputs, to which the lines have just advanced.
    PUCG_INLINE Pack filter(const Lines<Sample>& lines, int count, Pack targets) {
        const Line<Sample>& line = lines.forward;
        if (this->length == 1)
            lines.gather(0, this->u);
        const Pack estimates = convolver_          ? convolver_->filter(line, count)
                               : this->length == 1 ? S::splat(this->u.dot(this->taps, this->size))
                               : line.stride == 1  ? line.convolve(this->taps, count - 1)
                                                   : line.filter(this->taps, count - 1);
        this->record(targets, targets - estimates);
        this->filled += count;
        return estimates;
    }

    // How many of each input's first taps are all but empty.
    int onset(const Lines<Sample>& lines) const {
        const int inputs = lines.forward.inputs;
        int least = this->size;
        for (int input = 0; input < inputs; ++input) {
            double left = 0;
            lines.for_taps_of(input, [&](int i) { left += this->taps[i].wide().power(); });
            left *= ONSET_SHARE;
            int i = input;
            while (i < least && (left -= this->taps[i].wide().power()) >= 0)
                i += inputs;
            least = std::min(least, i);
        }
        return least / inputs;
    }
    // x is now delayed by so many samples more.
    PUCG_RARE void shift(const Lines<Sample>& lines, int samples) {
        const int by = samples * lines.forward.inputs;
        for (int i = 0; i < this->size; ++i)
            this->taps.set(i, i + by < this->size ? this->taps[i + by] : Scalar{});
        this->learner->settle();
        this->filled = 0;
    }

    Array<Sample> outputs; // of this frame, while there are other candidates

private:
    std::unique_ptr<Convolver<Sample>> convolver_;
};

} // namespace
} // namespace pucg
