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
    // The trackers of one delay lie side by side, so that a vector runs them all with few sums
    // across its lanes.
    static constexpr int pitch = CHANNEL_SPAN * TRACKERS, stride = std::max(lanes, TRACKERS);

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
          taps(forward_ + feedback_), decided_(CHANNEL_SPAN, 1, 1, GROUP), levels_(phases_ * pitch),
          slopes_(phases_ * pitch), past_(pitch + GROUP * TRACKERS),
          response_(2 * margin_ + span_ * phases_),
          reversed_pitch_(2 * margin_ / phases_ + span_ + 1), reversed_(phases_ * reversed_pitch_),
          w_(forward_), overall_(columns_), mirrors_(columns_), steps_(forward_),
          profile_(CHANNEL_SPAN), speeds_(CHANNEL_SPAN), shares_(pitch), bends_(pitch),
          step_sizes_(pitch), errors_(phases_ * most_lanes), noises_(forward_), own_errors_(GROUP),
          direct_errors_(GROUP) {
        for (int i = 0; i < pitch; ++i)
            step_sizes_.re[i] =
                i % TRACKERS ? step_sizes_.re[i - 1] * Real(TRACKER_RATIO) : Real(SLOWEST_TRACKER);
        for (int i = 0; i < forward_; ++i)
            rows_.push_back(reversed_at(int(column(0).re - response_.re) + i));
    }

    void archive(Archive& archive) {
        archive(now_, taps, decided_, levels_, slopes_, w_, profile_, speeds_, shares_, bends_,
                errors_, own_errors_, direct_errors_);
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
        for (Array<Real>* array :
             {&profile_, &speeds_, &bends_, &errors_, &own_errors_, &direct_errors_})
            array->clear();
        std::fill_n(shares_.re, span_ * TRACKERS, 1);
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
        const View<Sample> decided = decided_.slice();
        for (int i = 0; i < span_ + now_.interval - 1; ++i) {
            std::fill_n(past_.re + i * TRACKERS, TRACKERS, decided[i].re);
            if constexpr (S::complex)
                std::fill_n(past_.im + i * TRACKERS, TRACKERS, decided[i].im);
        }
        for (int first = 0; first < TRACKERS; first += lanes)
            follow(line, first);
        now_.age += now_.interval, now_.fresh += now_.interval;
        Real totals[TRACKERS] = {};
        for (int phase = 0; phase < phases_; ++phase)
            for (int k = 0; k < TRACKERS; ++k)
                totals[k] +=
                    error_of(k, phase) / (error_of(0, phase) + std::numeric_limits<Real>::min());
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
    // `jitters` says that the carrier has phase noise. A channel that only rotates is then the
    // carrier's to follow, and a tracker that led would keep its loop too narrow.
    // Returns whether it is still needed.
    bool end_frame(bool hurried, bool jitters) {
        now_.has_led |= now_.leading;
        const bool rival =
            now_.has_led || now_.own - now_.direct < std::log(Real(TRACKER_HOPELESS));
        const bool needed = ((hurried && rival) || now_.leading) &&
                            !(jitters && now_.rotating > Real(MOSTLY_ROTATION));
        now_.idle = needed ? std::max(0, now_.idle - FRAME) : now_.idle + FRAME;
        return now_.idle < TRACKER_PATIENCE;
    }

private:
    Real error_of(int tracker, int phase) const { return errors_.re[phase * most_lanes + tracker]; }
    // In every lane, the sum of those that belong to its tracker.
    template <int Distance = lanes / 2>
    static PUCG_INLINE Pack over_delays(Pack sums) {
        if constexpr (Distance < TRACKERS)
            return sums;
        else
            return over_delays<Distance / 2>(sums +
                                             Pack{S::template pick<Distance, 1>(sums.re, sums.re),
                                                  S::template pick<Distance, 1>(sums.im, sums.im)});
    }

    // Each tracker predicts each phase of each symbol's samples, and corrects its level and slope.
    // A vector may hold only some of the trackers, from `first` on.
    PUCG_INLINE void follow(const Line<Sample>& line, int first) {
        const int end = span_ * TRACKERS, phases = phases_;
        const Vector step = step_sizes_.load(first).re, most_bend = step * step * Real(MOST_BEND);
        const View<Real> shares = shares_, bends = bends_, errors = errors_;
        const View<Sample> levels = levels_, slopes = slopes_;
        std::int64_t fresh = now_.fresh;
        for (int age = now_.interval - 1; age >= 0; --age, ++fresh) {
            const View<Sample> past = past_ + age * TRACKERS, samples = line.slice(age) + base_;
            const Vector start = S::splat(Real(2) / Real(fresh + 2 * span_));
            const Vector of_level = S::larger(step, start) * per_power_,
                         of_slope = start > 2 * step ? Vector{} : step / 2;
            const Real share =
                Real(1) / Real(std::min<std::int64_t>(fresh / 2 + 2, TRACKER_WINDOW));
            for (int phase = 0; phase < phases; ++phase) {
                const View<Sample> level = levels + phase * pitch, slope = slopes + phase * pitch;
                typename S::Sum predicted;
                for (int i = first; i < end; i += stride)
                    predicted.add(level.load(i), past.load(i));
                const Pack error = S::splat(samples[phase]) - over_delays(predicted.plain());
                const Vector mean = errors.load(phase * most_lanes + first).re;
                errors.store(phase * most_lanes + first, {mean + (error.power() - mean) * share});
                const Pack scaled = error.scaled(of_level);
                for (int i = first; i < end; i += stride) {
                    const Vector weight = shares.load(i).re, bend = bends.load(i).re;
                    const Pack along = past.load(i).conj().scaled(weight), old = slope.load(i);
                    const Pack coasted = level.load(i) + old, next = coasted.plus(along, scaled);
                    level.store(i, next);
                    slope.store(i, old - next.scaled(bend < most_bend ? bend : most_bend) +
                                       (along * scaled).scaled(weight * of_slope));
                }
            }
        }
    }

    // Weak delays take smaller steps, so that a generous span costs little.
    void share_steps(int best) {
        const Real share = Real(2 * GROUP) / Real(std::min<std::int64_t>(now_.age, PROFILE_WINDOW));
        Real top = 0;
        for (int lag = 0; lag < span_; ++lag) {
            Real power = 0, speed = 0;
            for (int at = lag * TRACKERS + best; at < phases_ * pitch; at += pitch)
                power += levels_[at].power(), speed += slopes_[at].power();
            const Real mean = profile_.re[lag] += (power - profile_.re[lag]) * share;
            speed = speeds_.re[lag] += (speed - speeds_.re[lag]) * share;
            std::fill_n(bends_.re + lag * TRACKERS, TRACKERS, mean > 0 ? speed / mean : 0);
            top = std::max(top, mean);
        }
        for (int lag = 0; lag < span_ && top > 0 && now_.age > 4 * span_; ++lag)
            std::fill_n(shares_.re + lag * TRACKERS, TRACKERS,
                        std::sqrt(std::sqrt(profile_.re[lag] / top + Real(1e-5))));
    }

    // Where `reversed_` has this entry of the response, with those of its phase going backwards.
    int reversed_at(int entry) const {
        return (entry % phases_ + 1) * reversed_pitch_ - 1 - entry / phases_;
    }
    // What the symbol `before_ - column` after the wanted one adds to the regressor.
    View<Sample> column(int column) const {
        return response_ + (margin_ + (span_ - 1 + before_ - column) * phases_ - base_);
    }
    // overall[k] = column k times w, less what is wanted and what the feedback taps cancel.
    PUCG_INLINE void respond(View<Sample> w, Real wanted) {
        for (int k = 0; k < columns_; k += lanes) {
            typename S::Sum sum;
            for (int i = 0; i < forward_; ++i)
                sum.add(reversed_.load(rows_[i] + k), w[i]);
            const Pack sums = sum.plain();
            const Vector lag = S::ramp() + Real(k - before_);
            const Pack left = Pack{lag == 0 ? sums.re - wanted : sums.re, sums.im}.where(
                (lag < 1) | (lag > Real(feedback_)));
            overall_.store(k, left.plus(left.conj(), mirrors_.load(k)));
        }
    }
    // q = conj(C) overall + noise w.
    PUCG_INLINE void project(View<Sample> w, View<Sample> q) {
        for (int i = 0; i < forward_; i += lanes) {
            typename S::Sum even, odd;
            View<Sample> entries = column(0) + i;
            for (int k = 0; k < columns_; k += 2, entries = entries + -2 * phases_) {
                even.add(entries.load(0), overall_[k]);
                odd.add(entries.load(-phases_), overall_[k + 1]);
            }
            const Pack sums = even.first_conjugated() + odd.first_conjugated();
            q.store(i, sums.where(S::first(forward_ - i)) + w.load(i).scaled(noises_.load(i).re));
        }
    }

    void solve(int best) {
        const Real horizon = Real(early_ + now_.interval / 2);
        Real scale = 0, turning = 0, speed = 0;
        for (int phase = 0; phase < phases_; ++phase) {
            const int last = margin_ + (span_ - 1) * phases_ + phase, back = reversed_at(last);
            for (int lag = 0, at = phase * pitch + best; lag < span_; ++lag, at += TRACKERS) {
                const Scalar ahead = levels_[at] + slopes_[at].scaled(horizon);
                response_.set(last - lag * phases_, ahead), reversed_.set(back + lag, ahead);
                scale += ahead.power(), speed += slopes_[at].power();
                turning += (slopes_[at] * ahead.conj()).im;
            }
            for (int i = (base_ + phase) % phases_; i < forward_; i += phases_)
                noises_.re[i] = error_of(best, phase) * per_power_;
        }
        if (!(scale > std::numeric_limits<Real>::min()))
            return;
        now_.rotation = turning / (scale * Real(two_pi));
        const Real share = speed * scale > 0 ? turning * turning / (speed * scale) : 0;
        now_.rotating += (share - now_.rotating) * Real(now_.interval) / TRACKER_WINDOW;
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
    Array<Sample> levels_, slopes_, past_, response_;
    const int reversed_pitch_;
    Array<Sample> reversed_, w_, overall_, mirrors_;
    std::vector<int> rows_; // where in `reversed_` each tap's entries of the columns begin
    ConjugateSteps<Sample> steps_;
    Array<Real> profile_, speeds_, shares_, bends_, step_sizes_, errors_, noises_, own_errors_,
        direct_errors_;
    struct {
        bool awake = false, leading = false, has_led = false, troubled = false;
        std::int64_t age = 0, fresh = 0;
        int interval = GROUP / 2, best = 0, idle = 0, groups = 0;
        Real rotation = 0, rotating = 0, own = 0, direct = 0;
    } now_;
};

} // namespace
} // namespace pucg
