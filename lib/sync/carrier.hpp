// The carrier: a Kalman filter of phase, frequency and ramp. reference/carrier.py explains it.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

// In cycles and outputs, at the group's first output.
struct CarrierState {
    double phase = 0, frequency = 0, ramp = 0;
    double pp = 0, pf = 0, pr = 0, ff = 0, fr = 0, rr = 0; // their covariance; zeros until tracked
    double phase_noise = 0, frequency_noise = 0, ramp_noise = 0; // variances that an output adds
    double fast_lag = 0, slow_lag = 0, usual_swell = 0, fast_swell = 0, slow_swell = 0;
    double fast_slope = 0, slow_slope = 0, unadapted = FRAME, slow_pole = 0;
    double span = 0; // outputs that the first estimate rested on
    bool every_symbol = false, fades = false;

    PUCG_INLINE void coast(double n) {
        phase += (frequency + ramp * n / 2) * n;
        phase -= Simd<double>::round(phase);
        frequency += ramp * n;
    }
    PUCG_INLINE void spread(double n) {
        const double half = n * n / 2;
        const double p0 = pp + n * pf + half * pr, p1 = pf + n * ff + half * fr,
                     p2 = pr + n * fr + half * rr;
        pp = p0 + n * p1 + half * p2 + (every_symbol ? 0 : n * phase_noise);
        pf = p1 + n * p2, pr = p2;
        ff += n * (2 * fr + n * rr + frequency_noise), fr += n * rr, rr += n * ramp_noise;
    }
    // As after a least-squares fit to `span` known symbols. Of the noises and the ramp, no more is
    // expected than decisions could follow with a phase variance that is `safe`.
    PUCG_RARE void begin(double information, double of_data, double safe) {
        const double n = std::max({span, double(FRAME), 2 / (information * safe)}),
                     unit = 1 / (information * n);
        const double quickest = std::max(FRAME / 2.0, 4 / (of_data * safe));
        pp = 4 * unit, ff = 24 * unit / (n * n),
        rr = 16 / (of_data * quickest * square(square(quickest)));
        // A steeper ramp would have shown over the span, and a fifth of that would not.
        const double shown = 1 / square(span + 1);
        rr = std::clamp(rr, square(std::min(USUAL_RAMP, shown / 5)), square(shown));
        phase_noise = 16 / (of_data * square(std::max(n, quickest)));
    }
    // `swell` is the log-likelihood's slope over the gain.
    // `score` and `information` are the slope and curvature of the log-likelihood of `count`
    // outputs that begin at `slot`. `each` is the curvature for one symbol of data.
    PUCG_INLINE void correct(double score, double swell, double information, double each,
                             double safe, int slot, int count) {
        const double at = slot + (count - 1) / 2.0;
        if (pp == 0)
            begin(information / count, each, safe);
        pp += every_symbol ? phase_noise : 0;
        const double p = pp + at * pf, f = pf + at * ff, r = pr + at * fr;
        const double left = 1 / (1 + information * (p + at * f));
        const double move = score * left, shrink = information * left;
        phase += p * move, frequency += f * move, ramp += r * move;
        pp -= p * p * shrink, pf -= p * f * shrink, pr -= p * r * shrink;
        ff -= f * f * shrink, fr -= f * r * shrink, rr -= r * r * shrink;

        swell -= usual_swell, usual_swell += swell * (double(count) / SWELL_WINDOW);
        const double faded = fades * swell * left;
        fast_slope += move * fast_lag - faded * fast_swell;
        slow_slope += move * slow_lag - faded * slow_swell;
        unadapted += count;
        if (unadapted >= FRAME || fast_slope + slow_slope > 1)
            adapt(each, safe);
        const double share = slow_pole * count, per_information = share / information;
        fast_swell = left * (fast_swell + p * swell), fast_lag = left * fast_lag + p * move;
        slow_swell += swell * per_information - slow_swell * share;
        slow_lag += score * per_information - slow_lag * share;
    }

private:
    PUCG_INLINE void adapt(double each, double safe) {
        // Where a slip is plausible, a wider loop would only make it certain.
        const double most = pp > 4 * safe ? 0 : HUGE_VAL, narrowest = square(CARRIER_NARROWEST);
        phase_noise = std::max({adapted(phase_noise, std::min(fast_slope, most)), narrowest / each,
                                NOISE_SHARE * each * pp * pp});
        phase_noise = std::min(phase_noise, square(MOST_PHASE_NOISE));
        frequency_noise = std::max({adapted(frequency_noise, std::min(2 * slow_slope, most)),
                                    narrowest * phase_noise, NOISE_SHARE * each * pf * pf});
        frequency_noise = std::min(frequency_noise, phase_noise * (1 / square(FRAME)));
        slow_pole = std::clamp(pf / pp, CARRIER_NARROWEST, 1.0 / FRAME);
        ramp_noise = frequency_noise * square(slow_pole) / 4;
        fast_slope = slow_slope = unadapted = 0;
    }
    // A step up the likelihood, by about exp(ADAPTATION * slope) and at most a factor of three.
    static PUCG_INLINE double adapted(double noise, double slope) {
        const double half = std::clamp(ADAPTATION / 2 * slope, -0.5, 0.5);
        return noise * (1 + half) / (1 - half);
    }
};

template <class Sample>
class Carrier {
    PUCG_TYPES(Sample);

public:
    explicit Carrier(int symmetry)
        : doubtful(2 / SLIP_EXPONENT / square(two_pi * symmetry)), rotors_(GROUP) {
        set({});
    }

    const double doubtful; // a variance of the phase that makes a slip plausible

    void archive(Archive& archive) { archive(now_, rotors_); }
    const CarrierState& state() const { return now_; }
    void set(const CarrierState& state) {
        now_ = state;
        make_rotors();
    }

    // The carrier at each symbol of the group.
    View<Sample> rotors() const { return rotors_; }
    // Its inverse rotation over 1, 2, 3... symbols, from `first` + 1 on.
    PUCG_INLINE Pack turns_back(int first) const {
        return rotor((S::ramp() + Real(first + 1)) * Real(-now_.frequency));
    }

    PUCG_INLINE void correct_group(double score, double swell, double information, double each) {
        now_.correct(score, swell, information, each, doubtful / 4, 0, GROUP);
    }
    PUCG_OUTLINE void correct_symbol(double score, double swell, double information, double each,
                                     int slot) {
        now_.correct(score, swell, information, each, doubtful / 4, slot, 1);
        make_rotors();
    }
    // Takes over, slowly, a rotation in cycles an output that the channel tracker has been
    // following.
    void lean(double rotation) {
        now_.frequency += ROTATION_LOOP * GROUP * rotation;
        if (std::abs(now_.ramp) < FALSE_RAMP)
            now_.ramp *= 1 - double(GROUP) / SWELL_WINDOW;
    }
    // `harmless` is the variance of phase that no decision would notice.
    PUCG_INLINE void end_group(bool tracked, bool fades, double information, double harmless) {
        if (!S::complex || (!tracked && now_.frequency == 0 && now_.ramp == 0))
            return;
        now_.coast(GROUP);
        if (tracked && now_.pp > 0)
            now_.spread(GROUP);
        now_.fades = fades;
        // Once the phase moves more within a group than the group can measure.
        const double wander = now_.phase_noise * GROUP;
        now_.every_symbol = tracked && wander * information * GROUP > 1 && wander > harmless;
        make_rotors();
    }

private:
    PUCG_INLINE void make_rotors() {
        for (int i = 0; i < GROUP; i += lanes)
            rotors_.store(i,
                          rotor(Real(now_.phase) + (S::ramp() + Real(i)) * Real(now_.frequency)));
    }

    // exp(2 pi j cycles): the Taylor series at half the angle, squared.
    static PUCG_INLINE Pack rotor(Vector cycles) {
        if constexpr (!S::complex)
            return {S::splat(1)};
        const Vector angle = (cycles - S::round(cycles)) * Real(two_pi / 2), square = angle * angle;
        const Pack half{series<0>(square), series<1>(square) * angle};
        return half * half;
    }
    // Two terms at a time, which halves the chain of dependent steps.
    template <int Odd>
    static PUCG_INLINE Vector series(Vector square) {
        constexpr int pairs = sizeof(Real) == 4 ? 3 : 6;
        const Vector fourth = square * square;
        Vector sum{};
        PUCG_UNROLL
        for (int k = pairs - 1; k >= 0; --k) {
            const Vector pair = taylor(4 * k + Odd) - taylor(4 * k + 2 + Odd) * square;
            sum = k == pairs - 1 ? pair : pair + sum * fourth;
        }
        return sum;
    }
    static PUCG_INLINE constexpr Real taylor(int order) {
        double factorial = 1;
#pragma GCC unroll 24
        for (int k = 2; k <= order; ++k)
            factorial *= k;
        return Real(1 / factorial);
    }

    CarrierState now_;
    Array<Sample> rotors_;
};

} // namespace
} // namespace pucg
