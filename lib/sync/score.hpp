// The likelihood of the outputs, and all that follows from it: soft decisions, the SNR, lock and
// the chance of a cycle slip. reference/score.py explains it.
#pragma once

#include "sync/pattern.hpp"
#include "sync/posterior.hpp"

#include <tuple>

namespace pucg {
namespace {

// The update interval so far. `known` is 1 where the symbol was given.
template <class Sample>
struct Outputs {
    Array<Sample> symbols{FRAME}, decisions{FRAME}, means{FRAME};
    Array<typename Simd<Sample>::Real> known{FRAME};

    void archive(Archive& archive) { archive(symbols, decisions, means, known); }
};

template <class Sample>
class Score {
    PUCG_TYPES(Sample);
    using Model = typename Posterior<Sample>::Model;
    using Belief = typename Posterior<Sample>::Belief;

public:
    Score(const Slicer<Sample>& slicer, const Layout& layout)
        : slicer_(slicer), posterior_(slicer), pattern_(slicer), offset_(layout.offset),
          half_turn_(S::from_sample(half_turn(layout.symmetry))),
          per_dimension_(Real(1) / Real(slicer.dimensions)) {
        reset(0);
    }

    // `snr` is a ratio, or 0 if it is not known.
    void reset(double snr) {
        now_ = {};
        pattern_.reset();
        const Real power = slicer_.power, error = power / Real(1 + snr), share = 1 - error / power;
        now_.mse = now_.error = error;
        now_.model = {share, share * error * per_dimension_};
        settle(power * (snr ? share : Real(0.5)));
        now_.snr = model_snr();
        now_.weakness = snr ? (1 - clarity()) / this->share() : 0;
    }
    void archive(Archive& archive) { archive(now_, pattern_); }

    Real mse() const { return now_.mse; }
    // Never so small that rounding would look like a signal.
    Real noise() const { return std::max(now_.mse, Real(LEAST_NOISE) * slicer_.power); }
    double snr() const { return now_.snr; }
    double total() const { return now_.total; }
    bool soft() const { return now_.soft; }
    Real per_gain() const { return now_.per_gain; }
    Real clarity() const { return now_.soft ? now_.clarity : 1; }
    // Of the outputs' power, that which is signal.
    double share() const { return now_.soft ? now_.snr / (1 + now_.snr) : 1; }
    // Of the link at its best lately: 0 if decisions were clear, and 2 for QPSK at 0 dB.
    double weakness() const { return now_.weakness; }
    bool unclear() const { return exceeds(now_.error, UNCLEAR_EXPONENT); }
    // Whether the slow loops may be steered: the link is not lost, nor far worse than its best.
    bool telling() const { return !refuted() && (!unclear() || now_.weakness > 0.5); }
    bool jolted() const { return now_.jolted; } // the error jumped in the last interval
    bool locked() const { return now_.synchronized && now_.varied; }
    bool varied() const { return now_.varied; }
    bool refuted() const { return std::min(now_.over_noise, now_.over_spin) <= 0; }
    double gained() const { return now_.gained; } // evidence in the last interval
    PUCG_INLINE void note(Target target) { now_.targets |= 1 << int(target); }

    // What the filter should have given, on average. With `offset`, any imaginary part is right.
    PUCG_INLINE Pack expected(Pack y, Pack decisions, typename S::Mask known) const {
        Pack means = now_.soft ? decisions.where(known, soft_decisions(y)) : decisions;
        means.im = offset_ ? y.im : means.im;
        return means;
    }
    // The slope of the log-likelihood over the phase in cycles, for each unit of Im(y conj(mean)).
    double phase_slope() const { return now_.phase_slope; }
    // Its curvature, for so many symbols of which some are known.
    PUCG_INLINE double phase_information(Real count, Real known) const {
        return now_.full_information * (known + (count - known) * now_.phase_clarity);
    }

    // From a group's mean error power, in all and in the dimensions that carry data, and its mean
    // phase error in radians.
    PUCG_INLINE void end_group(Real all, Real error, Real phase, bool moving) {
        const Real least = Real(SMALLEST_JOLT) * slicer_.cell, power = slicer_.power;
        now_.jolting |= !(error < Real(JOLT) * now_.error + least) ||
                        phase * phase * power > Real(JOLT * JOLT) * now_.mse / (2 * GROUP) + least;
        // A channel that moves can slip the carrier while one group's decisions are unclear.
        now_.doubt |= moving && exceeds(error, UNCLEAR_EXPONENT);
        now_.frame_error += (error < power ? error : power) * (Real(GROUP) / FRAME);
        const Real step = error * Real(JOLT) < now_.error ? Real(0.5) : Real(0.125);
        now_.mse += ((all < power ? all : power) - now_.mse) * step;
        now_.error += ((error < power ? error : power) - now_.error) * step;
    }

    // Returns the events. `uncertain` says that the carrier may have slipped.
    std::uint8_t end_frame(const Outputs<Sample>& outputs, bool uncertain) {
        const int seen = std::exchange(now_.targets, 0);
        const bool known = seen & 1 << int(Target::known), aimless = seen & 1 << int(Target::none);
        const bool was_locked = locked();
        now_.doubt |= now_.jolted = std::exchange(now_.jolting, false);
        now_.varied =
            pattern_.looks_like_data(outputs.decisions) || known || aimless ||
            sum_of<FRAME>(outputs.known.re) >= GROUP / 2; // pilots need not look like data
        double over_noise = -2 * LOCK_EVIDENCE, over_spin = over_noise;
        if (!aimless) {
            const bool plain = !now_.soft && !offset_ &&
                               now_.frame_error * per_dimension_ < 2 * now_.model.variance;
            if (plain)
                over_noise = over_spin = weigh_clear_decisions();
            else
                std::tie(over_noise, over_spin) = weigh(outputs);
            settle(square(now_.model.gain) * slicer_.power + now_.model.variance / per_dimension_);
            follow_snr();
        }
        now_.frame_error = 0;
        over_spin -= uncertain; // a loop that knows that it is lost need not wait for a test
        now_.gained = std::min(over_noise, over_spin);
        now_.total += std::max(over_noise, 0.0 - LOCK_EVIDENCE);
        const double most = now_.jolted ? EVIDENCE_AFTER_JOLT : MOST_EVIDENCE;
        now_.over_noise = std::clamp(now_.over_noise + over_noise, 0.0, most);
        now_.over_spin = std::clamp(now_.over_spin + over_spin, 0.0, most);
        now_.synchronized =
            std::min(now_.over_noise, now_.over_spin) > (now_.synchronized ? 0 : LOCK_EVIDENCE);

        now_.doubt |= refuted() || uncertain;
        now_.doubt &= !known;
        const bool begins_or_ends = locked() && now_.doubt != now_.reported;
        if (locked())
            now_.reported = std::exchange(now_.doubt, false);
        else
            now_.reported = false;
        return (begins_or_ends && !known ? event::ambiguous : 0) | (locked() == was_locked ? 0
                                                                    : locked() ? event::lock
                                                                               : event::unlock);
    }

private:
    static Sample half_turn(int symmetry) {
        if constexpr (S::complex)
            return std::polar(Real(1), Real(two_pi / 2 / symmetry));
        return 1;
    }
    PUCG_INLINE bool exceeds(Real error, double exponent) const {
        return !(error * per_dimension_ * Real(8 * exponent) < slicer_.cell);
    }
    PUCG_INLINE Pack projected(Pack y) const {
        return {y.re, slicer_.dimensions == 1 ? Vector{} : y.im};
    }
    PUCG_OUTLINE Pack soft_decisions(Pack y) const {
        return posterior_(projected(y), now_.model).mean;
    }
    PUCG_OUTLINE Belief belief(Pack y) const { return posterior_(y, now_.model); }
    double model_snr() const {
        const double snr =
            square(now_.model.gain) * slicer_.power * per_dimension_ / now_.model.variance;
        // Real symbols in complex noise have their SNR against both of its dimensions.
        return (now_.soft ? snr : snr - 1) * (S::complex && slicer_.dimensions == 1 ? 0.5 : 1);
    }

    // As `weigh`, where each output is near one point. Under a carrier offset none is.
    PUCG_INLINE double weigh_clear_decisions() const {
        const Real variance = now_.model.variance, snr = slicer_.power * per_dimension_ / variance;
        return FRAME * ((1 + std::log(1 + snr)) / (2 * per_dimension_) - log_count_ -
                        now_.frame_error / (2 * variance));
    }

    // The interval's log-likelihood ratios against noise and against a rotated constellation.
    PUCG_OUTLINE std::pair<double, double> weigh(const Outputs<Sample>& outputs) {
        // Noise that has risen is no loss of the signal, as long as the decisions are still clear.
        const Real clear = now_.model.gain * now_.model.gain * slicer_.cell / 8;
        const Real risen =
            std::min(now_.frame_error * per_dimension_, clear / Real(UNCLEAR_EXPONENT));
        now_.model.variance = std::max(now_.model.variance, risen * Real(SURELY_NOISE));
        const Model model = now_.model;
        const Real power = slicer_.power, signal = model.gain * model.gain * power;
        const Real spread = model.variance + signal * per_dimension_,
                   per_spread = Real(0.5) / spread;
        const Real base = std::log(spread / model.variance) * (Real(0.5) / per_dimension_);
        const Real unbiasing = model.gain * power * per_dimension_ / spread;
        const Vector least = S::splat(-SURPRISE), most = S::splat(1 - 2 * LEAST_SPIN);
        Vector given{}, guessed{}, odds = S::splat(1), count{};
        Vector matches{}, powers{}, energies{}, tap_scores{}, phase_scores{};
        for (int i = 0; i < FRAME; i += lanes) {
            const Pack y = outputs.symbols.load(i), z = projected(y),
                       turned = projected(y * half_turn_);
            const auto known = outputs.known.load(i).re > 0;
            const Belief sure =
                Posterior<Sample>::given(z, projected(outputs.decisions.load(i)), model);
            const Belief data = belief(z);
            const Vector spun = S::complex ? belief(turned).log_likelihood : Vector{};
            const Vector noise = z.power() * per_spread + base;
            given += known ? S::larger(sure.log_likelihood + noise, least) : Vector{};
            guessed += known ? Vector{} : S::larger(data.log_likelihood + noise, least);
            const Vector lead =
                (data.log_likelihood - spun + (z.power() - turned.power()) * per_spread) *
                Real(0.5);
            odds *= known ? S::splat(1) : 1 - S::larger(-S::larger(lead, -most), -most);
            const Pack mean = sure.mean.where(known, data.mean);
            const Vector turn = (y * outputs.means.load(i).conj()).im;
            matches += z.inner(mean), powers += known ? sure.power : data.power,
                energies += z.power();
            count += known ? Vector{} : S::splat(1);
            tap_scores += known ? Vector{} : (mean - z.scaled(unbiasing)).power();
            phase_scores += known ? Vector{} : turn * turn;
        }
        double product = 1;
        for (int k = 0; k < lanes; ++k)
            product *= odds[k];
        const double certain = S::total(given), over_noise = certain + S::total(guessed);

        const Real energy = S::total(energies) / FRAME, data = S::total(count);
        const bool sane = energy < Real(JOLT) * power; // false for a NaN too
        if (sane && data > 0) {
            now_.seen = std::min(std::max<Real>(now_.seen, FRAME) + data, Real(CLARITY_WINDOW));
            const Real error = power * model.variance / spread;
            now_.clarity +=
                (std::min(data, S::total(tap_scores) / error) - data * now_.clarity) / now_.seen;
            now_.phase_clarity +=
                (std::min(data, S::total(phase_scores) / (power * model.variance)) -
                 data * now_.phase_clarity) /
                now_.seen;
        }
        if (now_.soft && sane) {
            // One step of expectation-maximisation. Known symbols allow a longer one.
            const Real match = S::total(matches) / FRAME, size = S::total(powers) / FRAME;
            const Real step = Real(FRAME) / NOISE_WINDOW + (FRAME - data) / (2 * FRAME);
            const Real residual = energy - model.gain * (2 * match - model.gain * size);
            now_.model.gain += (match - model.gain * size) / std::max(size, power / 2) * step;
            now_.model.variance += (residual * per_dimension_ - model.variance) * step;
        }
        return {over_noise, S::complex ? certain + std::log(product) : over_noise};
    }

    // A mean that lengthens as decisions say less, but begins again after a clear change.
    PUCG_INLINE void follow_snr() {
        const double snr = model_snr(), change = 2 * (snr - now_.snr) / (snr + now_.snr);
        now_.frames = std::max(2.0, std::min(now_.frames + 1, 1 / (2 * square(square(change)))));
        now_.snr +=
            (snr - now_.snr) * std::max(2 / now_.frames, clarity() * double(FRAME) / SNR_WINDOW);
        const double weakness = (1 - clarity()) / share();
        now_.weakness = std::min(weakness, now_.weakness + weakness * FRAME / SNR_WINDOW);
    }

    // Chooses hard or soft decisions, and keeps the model to SNRs at which a link can be held.
    void settle(Real energy) {
        Model& model = now_.model;
        const Real power = slicer_.power, cell = slicer_.cell;
        now_.soft = exceeds(now_.error, HARD_EXPONENT);
        if (!now_.soft)
            model = {1, std::max(now_.error, Real(LEAST_NOISE) * power) * per_dimension_};
        const Real noisiest = cell / Real(8 * WEAKEST_EXPONENT), faintest = Real(LEAST_NOISE);
        if (!(model.gain > faintest && model.variance < model.gain * model.gain * noisiest)) {
            model.gain =
                std::sqrt(std::max(energy, faintest) / (power + noisiest / per_dimension_));
            model.variance = model.gain * model.gain * noisiest;
        }
        model.variance = std::max(model.variance, faintest * faintest * power);
        const Real exponent = model.gain * model.gain * cell / (8 * model.variance);
        if (now_.seen == 0 || (!now_.soft && !offset_)) // until data have shown it, QPSK's
            now_.clarity = now_.phase_clarity = now_.soft ? 1 - 3 / (3 + exponent * exponent) : 1;
        now_.clarity = std::max(now_.clarity, Real(LEAST_CLARITY));
        now_.phase_clarity = std::max(now_.phase_clarity, Real(LEAST_CLARITY));
        now_.per_gain = 1 / model.gain;
        now_.phase_slope = two_pi * model.gain / model.variance;
        now_.full_information = now_.phase_slope * two_pi * model.gain * power;
    }

    const Slicer<Sample>& slicer_;
    const Posterior<Sample> posterior_;
    PatternDetector<Sample> pattern_;
    const bool offset_;
    const Scalar half_turn_;
    const Real per_dimension_, log_count_ = std::log(Real(slicer_.count()));
    struct {
        Model model;
        Real mse = 0, error = 0, frame_error = 0, clarity = 1, phase_clarity = 1, seen = 0,
             per_gain = 1;
        double snr = 0, phase_slope = 0, full_information = 0;
        double over_noise = 0, over_spin = 0, gained = 0, total = 0, frames = 0, weakness = 0;
        int targets = 0;
        bool soft = true, synchronized = false, varied = true, doubt = false, reported = false;
        bool jolting = false, jolted = false; // in this interval, and in the last
    } now_;
};

} // namespace
} // namespace pucg
