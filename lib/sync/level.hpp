// DC removal and AGC for each input, before the taps. reference/level.py explains the rules.
#pragma once

#include "sync/narrowing.hpp"

namespace pucg {
namespace {

template <class Sample>
class Level {
    PUCG_TYPES(Sample);
    using Wide = Number<double, S::complex>;

public:
    struct Moments {
        Wide mean;
        double variance = 0;
        int frames = 0;

        void add(const Moments& frame) {
            const double share = 1.0 / (frames = std::min(frames + 1, 2 * LAG_UPDATES));
            mean = mean + (frame.mean - mean).scaled(share);
            variance += (frame.variance - variance) * share;
        }
    };
    struct Setting {
        Wide offset;
        double gain = 1;
        Moments usual; // of the raw input, while in lock
    };
    struct Settings {
        Setting of[max_inputs];
    };

    explicit Level(int inputs) : inputs_(inputs) {}

    void archive(Archive& archive) { archive(settings, now_); }
    void start(const Estimate& estimate) {
        settings = {};
        now_ = {};
        for (int input = 0; input < int(estimate.gains.size()); ++input)
            settings.of[input].gain = estimate.gains[input];
        for (int input = 0; input < int(estimate.offsets.size()); ++input)
            settings.of[input].offset = {estimate.offsets[input].real(),
                                         estimate.offsets[input].imag()};
    }

    // Takes an update interval's moments after this stage, and says whether they have stepped.
    PUCG_INLINE bool measure(int input, typename Line<Sample>::Moments after, bool healthy) {
        Setting& setting = settings.of[input];
        Moments& recent = now_.recent[input];
        const double per_gain = 1 / setting.gain;
        const Moments frame{after.mean.wide().scaled(per_gain) + setting.offset,
                            std::max(0.0, double(after.power - after.mean.power())) *
                                square(per_gain)};
        if (healthy)
            setting.usual.add(frame);
        const bool stepped =
            recent.frames &&
            (frame.variance > 2 * recent.variance || 2 * frame.variance < recent.variance ||
             2 * (frame.mean - recent.mean).power() > frame.variance);
        // The step fell somewhere inside this interval, so the next one replaces it.
        if (stepped)
            recent = frame;
        else
            recent.add(frame);
        return stepped;
    }

    // Brings an input back to the moments that it had under `kept`.
    void restore(int input, const Setting& kept) {
        Setting& setting = settings.of[input] = kept;
        const Moments& recent = now_.recent[input];
        if (!(recent.variance > 1e-6 * recent.mean.power() && kept.usual.variance > 0))
            return;
        const double noise = STEP_VARIANCES / (FRAME * std::max(1, recent.frames));
        const double ratio = kept.usual.variance / recent.variance;
        if (square(std::log(ratio)) > noise)
            setting.gain *= std::sqrt(ratio);
        const Wide moved = recent.mean - kept.usual.mean;
        if (moved.power() > noise * recent.variance / 2)
            setting.offset = kept.offset + moved;
    }
    double power_out() const { return now_.recent[0].variance * square(settings.of[0].gain); }
    bool in_lull(const Settings& kept) const {
        return now_.recent[0].variance < LULL_ON_DECISIONS * kept.of[0].usual.variance;
    }

    // From an interval's mean error and its variance. An idle pattern or a constellation with a
    // mean leaves no error, so neither is taken for an offset.
    template <class Taps>
    PUCG_INLINE void follow_offset(Scalar error, double variance, Taps describe_taps) {
        now_.error = now_.error + (error.wide() - now_.error).scaled(1.0 / LAG_UPDATES);
        constexpr double widest = pole_for(OFFSET_WIDEST, FRAME, 1);
        Narrowing& loop = now_.loop;
        if (Narrowing::lags(now_.error.power(), variance, OFFSET_WAKES) && loop.pole == 0)
            loop.pole = widest;
        if (loop.pole == 0)
            return;
        loop.adjust(Narrowing::lags(now_.error.power(), variance),
                    pole_for(OFFSET_NARROWEST, FRAME, 1), widest);
        Wide sums[max_inputs];
        // Where the taps block DC the error says nothing, and the input's own mean takes over.
        const double blocked = describe_taps(sums) / 16;
        double norm = blocked;
        for (int input = 0; input < inputs_; ++input)
            norm += sums[input].power();
        for (int input = 0; input < inputs_ && norm > 0; ++input) {
            Setting& setting = settings.of[input];
            const Wide by_error = (error.wide() * sums[input].conj()).scaled(-1 / setting.gain);
            const Wide by_mean =
                (now_.recent[input].mean - setting.offset).scaled(blocked * blocked / norm);
            setting.offset = setting.offset + (by_error + by_mean).scaled(loop.pole / norm);
        }
    }

    Settings settings;

private:
    const int inputs_;
    struct {
        Moments recent[max_inputs];
        Wide error;
        Narrowing loop;
    } now_;
};

} // namespace
} // namespace pucg
