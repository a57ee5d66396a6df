// Follows a moving channel and solves for its equalizer. reference/channel.py explains it.
#pragma once

#include "adapt/conjugate.hpp"
#include "adapt/lines.hpp"
#include "sync/carrier.hpp"

namespace pucg {
namespace {

template <class Sample>
class ChannelTracker {
    PUCG_TYPES(Sample);
    static constexpr int pitch = CHANNEL_SPAN;

public:
    static bool suits(const Layout& layout) {
        return !layout.offset && layout.delay >= 0 &&
               layout.delay * layout.sps < layout.forward_taps &&
               layout.sps * layout.inputs <= MOST_TRACKED_PHASES &&
               layout.forward_taps >= 3 * layout.sps &&
               layout.forward_taps * layout.inputs + layout.feedback_taps <= MOST_TRACKED_TAPS;
    }

    ChannelTracker(const Layout& layout, Real power, bool on_a_line)
        : on_a_line_(on_a_line), forward_(layout.forward_taps * layout.inputs),
          feedback_(layout.feedback_taps), phases_(layout.sps * layout.inputs),
          span_(std::min<int>(CHANNEL_SPAN, layout.forward_taps / layout.sps + feedback_)),
          early_(std::max(1, span_ * 3 / 8)),
          base_(((layout.delay + early_ - 1) * layout.sps + 1) * layout.inputs),
          before_((base_ + phases_ - 1) / phases_),
          columns_(before_ + 1 +
                   std::max(feedback_, (forward_ - 1 - base_ + (span_ - 1) * phases_) / phases_)),
          margin_(forward_ + (columns_ + most_lanes) * phases_), per_power_(1 / power),
          taps(forward_ + feedback_), decided_(CHANNEL_SPAN, 1, 1, GROUP),
          levels_(TRACKERS * phases_ * pitch), slopes_(TRACKERS * phases_ * pitch),
          response_(2 * margin_ + span_ * phases_), w_(forward_), overall_(columns_),
          mirrors_(columns_), steps_(forward_), profile_(pitch), speeds_(pitch), shares_(pitch),
          bends_(pitch), noises_(forward_), own_errors_(GROUP), direct_errors_(GROUP) {}

    void archive(Archive& archive) {
        archive(now_, taps, decided_, levels_, slopes_, w_, profile_, speeds_, shares_, bends_,
                own_errors_, direct_errors_);
    }
    bool awake() const { return now_.awake; }
    bool leading() const { return now_.leading; }

    int interval() const { return now_.interval; } // outputs between solutions
    bool hurried() const { return now_.leading && now_.best > 0 && now_.age > TRACKER_WINDOW; }
    // How fast the channel as a whole turns, in cycles an output.
    Real rotation() const { return now_.rotation; }

    void sleep() { now_.awake = now_.leading = false; }
    PUCG_RARE void wake() {
        now_ = {};
        now_.awake = true;
        for (Array<Sample>* array : {&taps, &levels_, &slopes_, &w_})
            array->clear();
        decided_.clear();
        for (Array<Real>* array : {&profile_, &speeds_, &bends_, &own_errors_, &direct_errors_})
            array->clear();
        for (int i = 0; i < pitch; i += lanes)
            shares_.store(i, {S::first(span_ - i) ? S::splat(1) : Vector{}});
    }

    // What wrong decisions have taught is to be replaced quickly. The profile still holds.
    void doubt() {
        now_.fresh = 0;
        slopes_.clear();
    }

    // The targets of `count` outputs from `slot` in the group, and each form's errors on them.
    PUCG_INLINE void observe(int slot, int count, Pack targets, Pack own, Pack direct) {
        decided_.make_room(most_lanes);
        decided_.push(targets, count);
        own_errors_.store(slot, {own.power()});
        direct_errors_.store(slot, {direct.power()});
    }

    // After every `interval` outputs that may be learned from.
    PUCG_OUTLINE void advance(const Line<Sample>& line, const Carrier<Sample>& carrier) {
        for (int k = 0; k < columns_ && on_a_line_; k += lanes) {
            const Pack back = carrier.turns_back(k - before_ - 1).conj();
            mirrors_.store(k, (back * back).scaled(now_.troubled ? Real(IMAGINARY_DISCOUNT) : 0));
        }
        for (int age = now_.interval - 1; age >= 0; --age)
            follow(decided_.slice(age), line.slice(age) + base_);
        Real totals[TRACKERS] = {};
        for (int k = 0; k < TRACKERS * phases_; ++k)
            totals[k / phases_] +=
                now_.errors[k] / (now_.errors[k % phases_] + std::numeric_limits<Real>::min());
        const int best = now_.best = int(std::min_element(totals, totals + TRACKERS) - totals);
        if (now_.age % (2 * GROUP) < now_.interval)
            share_steps(best);
        solve(best);
    }

    PUCG_INLINE void end_group(Real power, Real cell, bool hurried) {
        const auto follow = [&](Real& mean, const Array<Real>& errors) PUCG_LAMBDA {
            const Real error = sum_of<GROUP>(errors.re) / GROUP;
            // Errors count by their logarithms, or one bad start would outweigh all that follows.
            mean +=
                (std::log((error < 4 * power ? error : 4 * power) + Real(1e-6) * power) - mean) /
                std::min(now_.groups, LAG_UPDATES);
        };
        if (now_.age < GROUP)
            return;
        const bool young = now_.age < 2 * TRACKER_WINDOW;
        now_.interval = young || now_.best == TRACKERS - 1 ? GROUP / 2 : GROUP;
        now_.groups = std::min(now_.groups + 1, LAG_UPDATES);
        follow(now_.own, own_errors_);
        follow(now_.direct, direct_errors_);
        now_.troubled = (hurried || young) && now_.direct > std::log(cell * Real(TROUBLED_ERROR));
        const bool sound =
            (now_.leading && !young) || now_.own < std::log(power * Real(TRACKER_ENTRY));
        now_.leading = sound && now_.own - now_.direct <
                                    std::log(Real((now_.leading ? TRACKER_YIELDS : TRACKER_LEADS) *
                                                  (now_.troubled ? TRACKER_FAVOUR : 1)));
    }
    void end_frame(bool hurried) {
        now_.idle = hurried || now_.leading ? 0 : now_.idle + FRAME;
        if (now_.idle >= TRACKER_PATIENCE)
            sleep();
    }

private:
    // Each tracker predicts each phase of one symbol's samples, and corrects its level and slope.
    PUCG_INLINE void follow(View<Sample> decided, View<Sample> samples) {
        const Real start = Real(2) / Real(now_.fresh + 2 * span_);
        const Real share =
            Real(1) / Real(std::min<std::int64_t>(now_.fresh / 2 + 2, TRACKER_WINDOW));
        ++now_.age, ++now_.fresh;
        constexpr int vectors = pitch / lanes;
        Pack past[vectors];
        PUCG_UNROLL
        for (int v = 0; v < vectors; ++v)
            past[v] = decided.load(v * lanes);
        Real step = Real(SLOWEST_TRACKER);
        for (int k = 0; k < TRACKERS * phases_; step *= Real(TRACKER_RATIO)) {
            for (int phase = 0; phase < phases_; ++phase, ++k) {
                const View<Sample> level = levels_ + k * pitch, slope = slopes_ + k * pitch;
                Pack predicted = level.load(0) * past[0];
                PUCG_UNROLL
                for (int v = 1; v < vectors; ++v)
                    predicted = predicted.plus(level.load(v * lanes), past[v]);
                const Scalar error = samples[phase] - S::total(predicted);
                now_.errors[k] += (error.power() - now_.errors[k]) * share;
                const Scalar scaled = error.scaled(per_power_);
                PUCG_UNROLL
                for (int v = 0; v < vectors; ++v) {
                    const Vector shares = shares_.load(v * lanes).re,
                                 steps = shares * std::max(step, start);
                    const Pack move = (past[v].conj() * scaled).scaled(steps),
                               old = slope.load(v * lanes);
                    const Pack next = level.load(v * lanes) + old + move;
                    const Vector bend = bends_.load(v * lanes).re,
                                 most_bend = S::splat(step * step * Real(MOST_BEND));
                    level.store(v * lanes, next);
                    slope.store(v * lanes,
                                old - next.scaled(bend < most_bend ? bend : most_bend) +
                                    move.scaled(shares * (start > 2 * step ? 0 : step / 2)));
                }
            }
        }
    }

    // Weak delays take smaller steps, so that a generous span costs little.
    void share_steps(int best) {
        const Real share = Real(2 * GROUP) / Real(std::min<std::int64_t>(now_.age, PROFILE_WINDOW));
        Vector strongest{};
        for (int i = 0; i < pitch; i += lanes) {
            Vector power{}, speed = -speeds_.load(i).re;
            for (int k = best * phases_; k < (best + 1) * phases_; ++k)
                power += levels_.load(k * pitch + i).power(),
                    speed += slopes_.load(k * pitch + i).power();
            speed = speeds_.load(i).re + speed * share;
            const Vector mean = profile_.load(i).re + (power - profile_.load(i).re) * share;
            profile_.store(i, {mean}), speeds_.store(i, {speed});
            bends_.store(i, {mean > 0 ? speed / mean : mean});
            strongest = S::larger(strongest, mean);
        }
        const Real top = S::largest(strongest);
        for (int i = 0; i < pitch && top > 0 && now_.age > 4 * span_; i += lanes) {
            const Vector root = S::root(S::root(profile_.load(i).re / top + Real(1e-5)));
            shares_.store(i, {S::first(span_ - i) ? root : Vector{}});
        }
    }

    // What the symbol `before_ - column` after the wanted one adds to the regressor.
    View<Sample> column(int column) const {
        return response_ + (margin_ + (span_ - 1 + before_ - column) * phases_ - base_);
    }
    // overall[k] = column k times w, less what is wanted and what the feedback taps cancel.
    PUCG_INLINE void respond(View<Sample> w, Real wanted) {
        const int step = phases_;
        for (int k = 0; k < columns_; k += lanes) {
            const View<Sample> first = column(k);
            const Pack sums = w.dots(
                forward_, [=](int j, int i) PUCG_LAMBDA { return first.load(i - j * step); });
            const Vector lag = S::ramp() + Real(k - before_);
            const Pack left = Pack{lag == 0 ? sums.re - wanted : sums.re, sums.im}.where(
                (lag < 1) | (lag > Real(feedback_)));
            overall_.store(k, left.plus(left.conj(), mirrors_.load(k)));
        }
    }
    // q = conj(C) overall + noise w.
    PUCG_INLINE void project(View<Sample> w, View<Sample> q) {
        const Correlation<Sample> job{overall_, 1, q};
        correlate<1>(column(0), -phases_, forward_, columns_, &job);
        for (int i = 0; i < forward_; i += lanes)
            q.store(i,
                    q.load(i).where(S::first(forward_ - i)) + w.load(i).scaled(noises_.load(i).re));
    }

    void solve(int best) {
        const Real horizon = Real(early_ + now_.interval / 2);
        Real scale = 0, turning = 0;
        for (int phase = 0; phase < phases_; ++phase) {
            const int k = best * phases_ + phase;
            for (int lag = 0; lag < span_; ++lag) {
                const Scalar ahead =
                    levels_[k * pitch + lag] + slopes_[k * pitch + lag].scaled(horizon);
                response_.set(margin_ + (span_ - 1 - lag) * phases_ + phase, ahead);
                scale += ahead.power();
                turning += (slopes_[k * pitch + lag] * ahead.conj()).im;
            }
            for (int i = (base_ + phase) % phases_; i < forward_; i += phases_)
                noises_.re[i] = now_.errors[k] * per_power_;
        }
        if (!(scale > std::numeric_limits<Real>::min()))
            return;
        now_.rotation = turning / (scale * Real(two_pi));
        respond(w_, 1);
        project(w_, steps_.residual);
        steps_.residual.assign(steps_.residual, -1, forward_);
        steps_.turn();
        for (int k = 0; k < SOLVE_STEPS; ++k) {
            steps_.direction.assign(steps_.residual, 1 / scale, forward_);
            steps_.template step<true>(w_, [&](View<Sample> p, View<Sample> q) PUCG_LAMBDA {
                respond(p, 0);
                project(p, q);
            });
        }
        if (!std::isfinite(w_.energy(forward_)))
            return wake();
        taps.copy(w_, forward_);
        for (int k = 0; k < feedback_; ++k)
            taps.set(forward_ + k, -w_.dot(column(before_ + 1 + k), forward_));
    }

    const bool on_a_line_;
    const int forward_, feedback_, phases_;
    const int span_, early_; // symbols in the model, and how many of them come after the main one
    const int base_;         // where in the regressor the newest samples that it explains begin
    const int before_, columns_, margin_;
    const Real per_power_;

public:
    Array<Sample> taps;

private:
    Line<Sample> decided_;
    Array<Sample> levels_, slopes_, response_, w_, overall_, mirrors_;
    ConjugateSteps<Sample> steps_;
    Array<Real> profile_, speeds_, shares_, bends_, noises_, own_errors_, direct_errors_;
    struct {
        bool awake = false, leading = false, troubled = false;
        std::int64_t age = 0, fresh = 0;
        int interval = GROUP / 2, best = 0, idle = 0, groups = 0;
        Real rotation = 0, own = 0, direct = 0, errors[TRACKERS * MOST_TRACKED_PHASES] = {};
    } now_;
};

} // namespace
} // namespace pucg
