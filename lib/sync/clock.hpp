// The symbol clock: where in the input each sample is taken. reference/clock.py explains the loop.
#pragma once

#include "sync/interpolator.hpp"
#include "sync/narrowing.hpp"
#include "sync/timing.hpp"

namespace pucg {
namespace {

class Clock {
public:
    explicit Clock(const Layout& layout)
        : sps_(layout.sps), half_width_(layout.pulse.width / 2),
          nominal_(layout.input_sps ? layout.input_sps / sps_ : 1), slope_(timing_slope(layout)),
          harmful_(square(HARMFUL_LAG * (1 + layout.offset))),
          // A correction takes half the filter's span to reach the output.
          widest_(pole_for(CLOCK_WIDEST, FRAME, 2) * FRAME / (FRAME + layout.forward_taps / sps_)) {
        start({});
    }

    void archive(Archive& archive) { archive(now_); }
    void start(const Estimate& estimate) {
        now_ = {};
        now_.sample = std::int64_t(std::floor(estimate.position));
        now_.resampling = half_width_ && (estimate.resampling || nominal_ != 1);
        now_.loop.pole =
            std::min({widest_, pole_for(CLOCK_FIRST, FRAME, 2), 4 * FRAME / (estimate.span + 1)});
        if (now_.resampling) {
            now_.fraction = std::int64_t((estimate.position - double(now_.sample)) * one_sample);
            now_.stretch = estimate.step ? estimate.step / (nominal_ * sps_) - 1 : 0;
        }
        now_.awake = std::abs(now_.stretch) > 1e-9;
        set_step(0);
    }

    bool resampling() const { return now_.resampling; }
    std::int64_t sample() const { return now_.sample; }
    std::int64_t fraction() const { return now_.fraction; }
    std::int64_t fixed_step() const { return now_.step; }
    double position() const { return double(now_.sample) + double(now_.fraction) / one_sample; }
    double step() const { return nominal_ * sps_ * (1 + now_.stretch); }

    // How many of `wanted` outputs the window allows.
    PUCG_INLINE int outputs_in(const Window& window, int wanted) const {
        const auto samples_before = [&](std::int64_t end) {
            const std::int64_t ahead = std::clamp<std::int64_t>(
                std::min(end, INT64_MAX / 2) - now_.sample, -(1 << 30), 1 << 30);
            const std::int64_t room = ahead * one_sample - now_.fraction;
            return room <= 0                          ? 0
                   : room > wanted * sps_ * now_.step ? wanted * sps_
                                                      : (room - 1) / now_.step + 1;
        };
        const int samples = int(samples_before(window.end - (now_.resampling ? half_width_ : 0)));
        const int begun = int(samples_before(window.until));
        return std::min(samples, begun) == wanted * sps_
                   ? wanted
                   : std::min(samples / sps_, (begun + sps_ - 1) / sps_);
    }
    PUCG_INLINE void advance(int outputs) {
        now_.fraction += outputs * sps_ * now_.step;
        now_.sample += now_.fraction >> 32;
        now_.fraction &= one_sample - 1;
    }

    // `place` is the taps' group delay in symbols. The loop holds it at its first value.
    void locate(double place) {
        ++now_.frames;
        now_.place +=
            (place - now_.place) / double(std::min<std::int64_t>(now_.frames, LAG_UPDATES));
        if (now_.frames <= HOME_FRAMES)
            now_.home = now_.place;
    }
    void forget_place() { now_.frames = 0, now_.place = now_.home = 0; }
    bool at_home() const { return now_.frames >= HOME_FRAMES; }

    // `lag` is the interval's timing error, in symbols, and `error` its error power as a share
    // of the symbols'. In a channel that `fades`, the lag is mostly not the clock's.
    void steer(double lag, double error, double clarity, double share, bool moving, bool fades) {
        const double moved = now_.place - now_.home, rms = std::sqrt(std::max(error, 1e-3));
        const double variance =
            rms * rms / (clarity * share * square(share) * FRAME * square(slope_));
        lag /= clarity * square(share);
        // On a weak link, drift would do harm before it showed.
        if (!now_.awake && !moving && CLOCK_WAKES * variance > 4 * LAG_UPDATES * harmful_)
            wake(0);
        if (!now_.awake) {
            now_.lags = std::min(now_.lags + 1, 4 * LAG_UPDATES);
            now_.mean_lag += (lag - now_.mean_lag) / now_.lags;
            const double outputs = double(FRAME * std::max<std::int64_t>(now_.frames, now_.lags));
            if (!fades &&
                square(now_.mean_lag) * now_.lags * std::min(1.0, double(now_.lags) / HOME_FRAMES) >
                    CLOCK_WAKES * variance)
                wake(-2 * now_.mean_lag / std::min(outputs, 4.0 * LAG_UPDATES * FRAME));
            else if (std::abs(moved) > TAPS_MOVED + (fades ? FADING_WANDER : 0))
                wake(-moved / (outputs + 2 * LAG_UPDATES * FRAME));
            return coast();
        }
        const double most = 0.25 + 2 * std::sqrt(variance);
        const double late = std::clamp(lag, -most, most) + TAP_PULL * rms * moved;
        now_.loop.update(fades ? 0 : late, variance, pole_for(CLOCK_NARROWEST, FRAME, 2), widest_);
        const double pole = std::min(now_.loop.pole, harmful_ / (2 * variance)),
                     slow = moving ? std::max(pole_for(TAP_LOOP, FRAME, 2),
                                              2 / double(now_.frames + 4 * LAG_UPDATES))
                                   : 0;
        now_.stretch -= (pole * pole * late + slow * slow * moved) / FRAME;
        set_step(-(pole * (2 - pole) * late + 2 * slow * moved) / FRAME);
    }
    void coast() { set_step(now_.led_frames ? now_.catching_up : 0); }
    void lead(double step, double catching_up, int outputs) {
        now_.catching_up = catching_up, now_.led_frames = outputs / FRAME + 1;
        return_to(step);
        if (std::abs(now_.stretch) + std::abs(catching_up) > 1e-9)
            wake(0);
    }
    // Call once an update interval. Says whether the loop is to be idle.
    bool count_led_frame() { return now_.led_frames && now_.led_frames--; }
    void return_to(double step) {
        now_.stretch = step / (nominal_ * sps_) - 1;
        coast();
    }

private:
    void wake(double stretch) {
        now_.awake = now_.resampling = true;
        now_.stretch += std::clamp(stretch, -LARGEST_CLOCK_ERROR / 2, LARGEST_CLOCK_ERROR / 2);
    }
    void set_step(double catching_up) {
        const double most = LARGEST_CLOCK_ERROR;
        now_.stretch = std::clamp(now_.stretch, -most, most);
        now_.step = std::int64_t(
            nominal_ * (1 + now_.stretch + std::clamp(catching_up, -most, most)) * one_sample +
            0.5);
    }

    const int sps_, half_width_;
    const double nominal_, slope_, harmful_, widest_;
    struct {
        std::int64_t sample = 0, fraction = 0, step = one_sample;
        bool resampling = false, awake = false;
        double stretch = 0, place = 0, home = 0, mean_lag = 0, catching_up = 0;
        int lags = 0, led_frames = 0;
        std::int64_t frames = 0;
        Narrowing loop;
    } now_;
};

} // namespace
} // namespace pucg
