// Follows a carrier offset and a clock error between x and d. reference/drift.py explains it.
#pragma once

#include "sync/narrowing.hpp"

namespace pucg {
namespace {

// A second-order loop, updated once a frame, that sleeps until its error keeps one sign.
struct DriftLoop {
    double value = 0, rate = 0; // at the start of this frame; its change a frame
    bool awake = false;

    DriftLoop(int taps, int votes_to_wake)
        : window_(std::max(DRIFT_WINDOW, taps / 4) / FRAME), votes_to_wake_(votes_to_wake),
          widest_(std::min(WIDEST_DRIFT, DRIFT_POLE / std::sqrt(taps))) {}

    // `gradient / curvature` is the frame's error; the other two are the energies of e and y.
    PUCG_INLINE void update(double gradient, double curvature, double error, double estimate) {
        if (!(error > 0 && curvature > 0))
            return;
        const double per_error = 1 / error;
        gradient *= per_error, curvature *= per_error;
        if (awake)
            steer(gradient, curvature * (1 + error / estimate));
        gradients_ += gradient, curvatures_ += curvature, estimates_ += estimate * per_error;
        if (++frames_ == window_)
            end_window();
    }
    void wake() {
        awake = true, narrowing_ = {widest_ / 2}, weight_ = variance_ = 0, windows_ = 0,
        mark_ = value;
    }
    // True once, when it has had time to lock.
    bool just_locked() { return std::exchange(locked_, false); }
    void abstain() { votes_ = 0; }
    void shift(double by) { value += by, mark_ += by; }
    void sleep() { awake = false, rate = votes_ = 0; }

private:
    PUCG_OUTLINE void steer(double gradient, double weight) {
        // A frame counts by its weight against those before it, so the loop coasts through talk.
        const double pole = narrowing_.pole;
        weight_ = weight_ > 0 ? weight_ + (weight - weight_) * pole : weight;
        const double error = std::clamp(gradient / std::max(weight_, 2 * pole * weight), -1.0, 1.0);
        value += 2 * pole * error, rate += square(pole) * error;
        variance_ += (square(error - narrowing_.mean) - variance_) / (2 * LAG_UPDATES);
        narrowing_.update(error, variance_, NARROWEST_DRIFT, widest_);
    }
    PUCG_OUTLINE void end_window() {
        // The energy that a shift would take off the error, if each frame's error had unit energy.
        const double gain = square(gradients_) / curvatures_;
        const bool telling = gain > DRIFT_SHARE * window_ && gain > LEAST_DRIFT * estimates_;
        const int sign = gradients_ > 0 ? 1 : -1;
        votes_ = !telling            ? votes_ - (votes_ > 0) + (votes_ < 0)
                 : votes_ * sign < 0 ? sign
                                     : votes_ + sign;
        gradients_ = curvatures_ = estimates_ = frames_ = 0;
        if (!awake && std::abs(votes_) >= votes_to_wake_)
            wake();
        locked_ = awake && windows_ + 1 == LOCK_WINDOWS;
        if (awake && ++windows_ % DRIFT_REVIEW == 0 &&
            std::abs(value - std::exchange(mark_, value)) < STILL_DRIFT)
            sleep();
    }

    int window_, votes_to_wake_;
    double widest_;
    Narrowing narrowing_;
    double weight_ = 0, variance_ = 0, mark_ = 0;
    double gradients_ = 0, curvatures_ = 0, estimates_ = 0;
    int frames_ = 0, votes_ = 0;
    std::int64_t windows_ = 0;
    bool locked_ = false;
};

struct Drift {
    DriftLoop carrier, clock; // radians; samples by which x is delayed

    explicit Drift(int taps)
        : carrier(taps, CARRIER_VOTES),
          clock(taps, taps > 4 * DRIFT_WINDOW ? CARRIER_VOTES : CLOCK_VOTES) {}

    // From a frame of d and y. y must have a spare value on each side.
    template <class Sample>
    PUCG_INLINE void update(View<Sample> targets, View<Sample> y) {
        using S = Simd<Sample>;
        typename S::Vector estimate{}, error{}, turn{}, slope{}, shift{}, centre{};
        for (int i = 0; i < FRAME; i += S::lanes) {
            const auto here = y.load(i), e = targets.load(i) - here;
            const auto inside = ~S::first(1 - i) & S::first(FRAME - 1 - i);
            const auto fall = (y.load(i - 1) - y.load(i + 1)).where(inside);
            estimate += here.power(), error += e.power();
            slope += fall.power(), shift += fall.inner(e);
            if constexpr (S::complex)
                turn += (here.conj() * e).im, centre += (here.conj() * fall).im;
        }
        const double of_y = S::total(estimate), of_e = S::total(error);
        if (!(of_y > 0 && std::isfinite(of_y + of_e)))
            return;
        double gradient = S::total(shift), curvature = S::total(slope);
        if constexpr (S::complex) {
            // Off the centre of the band a delay also turns y, and that part is the carrier's.
            const double turned = S::total(turn), common = S::total(centre);
            carrier.update(turned, of_y, of_e, of_y);
            gradient -= common * turned / of_y, curvature -= square(common) / of_y;
        }
        clock.update(gradient / 2, curvature / 4, of_e, of_y);
    }
};

} // namespace
} // namespace pucg
