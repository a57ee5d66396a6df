// The steady part of what d holds besides the echo: DC and tones. See reference/disturbance.py.
#pragma once

#include "adapt/lines.hpp"
#include "simd/fft.hpp"

namespace pucg {
namespace {

template <class Sample>
class Disturbance {
    PUCG_TYPES(Sample);
    using Complex = std::complex<Real>;
    using Rotors = typename Simd<Complex>::Pack;
    using Phasor = std::complex<double>;
    static constexpr int interval = TONE_INTERVAL;

public:
    explicit Disturbance(int taps)
        : widest_(std::min(TONE_GAIN, TONE_GAIN_TAPS / taps)), steady_(interval),
          residuals_(TONE_SEARCH), estimates_(interval), rotors_(MOST_TONES * interval),
          spectrum_(TONE_SEARCH) {}

    void reset() {
        now_ = State();
        steady_.clear();
    }
    void archive(Archive& archive) { archive(now_, steady_, residuals_, estimates_, rotors_); }

    // Whether much of the residual lies at the frequency of a tone.
    bool narrowband() const { return now_.narrowband; }
    // From this output on, to the end of its frame.
    View<Sample> steady(std::int64_t clock) const { return steady_ + clock % interval; }
    // Where the loop leaves the frame that holds this output: d - steady - y, and y.
    View<Sample> residuals(std::int64_t clock) const { return residuals_ + clock % TONE_SEARCH; }
    View<Sample> estimates(std::int64_t clock) const { return estimates_ + clock % interval; }

    // For each input and frame: a constant input is there to cancel DC.
    PUCG_INLINE void see_input(int input, Scalar mean, Real level) {
        Scalar& kept = now_.means[input];
        kept = kept + (mean - kept).scaled(Real(FRAME) / interval);
        now_.constant_input |= kept.power() > level / 4;
    }

    // Only a `clean` interval is learned from. Returns whether a line has come into use.
    PUCG_OUTLINE bool end_interval(std::int64_t clock, bool clean) {
        const View<Sample> left = residuals(clock - interval);
        const int before = used();
        if (clean)
            update(left);
        now_.constant_input = false;
        now_.clean = clean ? now_.clean + interval : 0;
        for (Tone& tone : now_.tones)
            if (tone.tracked)
                tone.phase = std::remainder(tone.phase + tone.frequency * interval, two_pi);
        if (clock % TONE_SEARCH == 0 && now_.clean >= TONE_SEARCH && clock >= now_.search_at)
            search(), now_.search_at = clock + 3 * TONE_SEARCH;
        predict();
        return used() > before;
    }

private:
    struct Tone {
        double frequency = 0, phase = 0;               // radians
        Phasor amplitude = 0, echo = 0;                // in d, and its mean in y
        double echo_power = 0, scatter = 0;            // the second is of the amplitude's changes
        int held = 0;                                  // intervals on end in which it stood out
        double overlap = 0;                            // of y with the error in the amplitude
        double of_phase = 0, of_both = 0, of_rate = 0; // the Kalman filter's covariance
        bool tracked = false, used = false;

        // The part of y's amplitude that is a fit to the tone, and no echo.
        Phasor wrongly_cancelled(Phasor found, Phasor in_y) {
            echo += (in_y - echo) / double(TONE_TRIAL);
            echo_power += (std::norm(in_y) - echo_power) / TONE_TRIAL;
            if (amplitude != 0.0)
                overlap +=
                    (std::real(std::conj(in_y) * (amplitude - found)) - overlap) / TONE_TRIAL;
            return echo_power > 0 ? in_y * std::clamp(overlap / echo_power, 0.0, 1.0) : 0;
        }
        // Corrects the frequency, and returns the gain for the amplitude.
        double steer(Phasor found, double widest) {
            if (!held) {
                of_phase = 1, of_both = 0, of_rate = square(two_pi * interval / TONE_SEARCH) / 12;
                return 1;
            }
            of_phase += 2 * of_both + of_rate, of_both += of_rate, of_rate += TONE_WANDER;
            const double spread = of_phase + 4 * TONE_WANDER / square(square(widest)) +
                                  scatter / std::norm(amplitude);
            const double gain = of_phase / spread, rate_gain = of_both / spread;
            of_rate -= rate_gain * of_both, of_both *= 1 - gain, of_phase *= 1 - gain;
            frequency += rate_gain * std::arg(found / amplitude) / interval;
            return gain;
        }
    };

    int used() const {
        return int(std::count_if(now_.tones, now_.tones + MOST_TONES,
                                 [](const Tone& tone) { return tone.used; }));
    }
    Phasor correlation(View<Sample> values, int tone) const {
        Rotors sum;
        for (int i = 0; i < interval; i += lanes) {
            const Pack value = values.load(i);
            const Rotors both{value.re, value.im};
            sum = tone ? sum.plus(both, rotors_.load(tone * interval + i).conj()) : sum + both;
        }
        const auto total = Simd<Complex>::total(sum);
        return Phasor(total.re, total.im) * ((tone && !S::complex ? 2.0 : 1.0) / interval);
    }

    void update(View<Sample> left) {
        now_.narrowband = false;
        const double power = left.energy(interval) / interval;
        const double whole = power + estimates_.energy(interval) / interval;
        // Whether taking them off has made things worse, as when one has stopped.
        const bool harmful =
            now_.present && 2 * left.inner(steady_, interval) + steady_.energy(interval) < 0;
        for (int k = 0; k < MOST_TONES; ++k) {
            Tone& tone = now_.tones[k];
            if (k && !tone.tracked)
                continue;
            const Phasor unexplained = correlation(left, k);
            Phasor found = unexplained + (tone.used ? tone.amplitude : 0);
            found += tone.wrongly_cancelled(found, correlation(estimates_, k));
            const double widest = tone.used ? widest_ : TONE_GAIN;
            const double gain = k ? tone.steer(found, widest) : widest;
            const bool in_input =
                k ? std::norm(tone.echo) > tone.echo_power / 2 : now_.constant_input;
            now_.narrowband |= k && std::norm(unexplained) > power / 2;
            const Phasor change = found - tone.amplitude;
            tone.amplitude += change * (tone.held && !harmful ? gain : 1);
            tone.scatter += tone.held ? (std::norm(change) - tone.scatter) * 2 / TONE_TRIAL : 0;
            const bool stands =
                std::norm(tone.amplitude) > TONE_SHARE * power && !(k == 0 && harmful);
            tone.held = stands ? std::min(tone.held + 1, TONE_TRIAL) : 0;
            // DC needs no long trial if it is most of d. A low-pass error can look like DC.
            const bool plain = k == 0 && tone.held > 1 && std::norm(found) > whole / 2;
            const bool steady =
                tone.held == TONE_TRIAL && std::norm(tone.amplitude) > 4 * tone.scatter;
            tone.used = stands && !in_input && (tone.used || plain || steady);
        }
    }

    // Gives the strongest line of the residual a place, if there is one.
    PUCG_RARE void search() {
        Tone* free = nullptr;
        for (int k = MOST_TONES - 1; k > 0; --k) {
            Tone& tone = now_.tones[k];
            if (!(tone.tracked = tone.used))
                free = &tone;
        }
        const double energy = residuals_.energy(TONE_SEARCH);
        if (!free || !(energy > 0))
            return;
        const Real scale = Real(1 / std::sqrt(energy * TONE_SEARCH));
        for (int i = 0; i < TONE_SEARCH; i += lanes) {
            const Pack value = residuals_.load(i).scaled(scale);
            spectrum_.store(i, {value.re, value.im});
        }
        transform_.forward(spectrum_, TONE_SEARCH);
        Vector peaks{};
        for (int i = 0; i < TONE_SEARCH; i += lanes)
            peaks = S::larger(peaks, spectrum_.load(i).power());
        // Between two bins, a line shows less than half of its power.
        if (!(S::largest(peaks) > Real(TONE_SHARE / 4)))
            return;
        int peak = 0;
        for (int i = 1; i < TONE_SEARCH; ++i)
            peak = spectrum_[i].power() > spectrum_[peak].power() ? i : peak;
        // The bins are in no order, but each shows its frequency in the transform of a delay.
        spectrum_.zero(TONE_SEARCH);
        spectrum_.set(1, {1});
        transform_.forward(spectrum_, TONE_SEARCH);
        const double frequency = -std::atan2(spectrum_[peak].im, spectrum_[peak].re);
        if (std::abs(frequency) < two_pi / TONE_SEARCH)
            return;
        // An interval cannot tell apart two tones this close.
        for (const Tone& tone : now_.tones) {
            const double apart = S::complex ? std::remainder(tone.frequency - frequency, two_pi)
                                            : std::abs(tone.frequency) - std::abs(frequency);
            if (tone.tracked && std::abs(apart) < two_pi / (2 * interval))
                return;
        }
        *free = Tone();
        free->frequency = frequency, free->tracked = true;
    }

    void predict() {
        const bool was_present = std::exchange(now_.present, false);
        for (const Tone& tone : now_.tones)
            now_.present |= tone.used;
        const Phasor offset = now_.tones[0].used ? now_.tones[0].amplitude : 0;
        for (int i = 0; i < interval && (now_.present || was_present); i += lanes)
            steady_.store(i, S::splat(Scalar{Real(offset.real()), Real(offset.imag())}));
        for (int k = 1; k < MOST_TONES; ++k) {
            const Tone& tone = now_.tones[k];
            if (!tone.tracked)
                continue;
            const View<Complex> rotors = rotors_ + k * interval;
            fill_rotors(rotors, tone.phase, tone.frequency, interval);
            const typename Simd<Complex>::Scalar amplitude{Real(tone.amplitude.real()),
                                                           Real(tone.amplitude.imag())};
            for (int i = 0; i < interval && tone.used; i += lanes) {
                const Rotors wave = rotors.load(i) * amplitude;
                steady_.store(i, steady_.load(i) + Pack{wave.re, wave.im});
            }
        }
    }

    static const Transform<Real>& shared_transform() {
        static const Transform<Real> transform(TONE_SEARCH);
        return transform;
    }

    const Transform<Real>& transform_ = shared_transform();
    const double widest_;
    Array<Sample> steady_, residuals_, estimates_;
    Array<Complex> rotors_, spectrum_;
    struct State {
        Tone tones[MOST_TONES]; // the first is DC
        Scalar means[max_inputs] = {};
        std::int64_t clean = 0, search_at = 0;
        bool present = false, narrowband = false, constant_input = false;
    } now_;
};

} // namespace
} // namespace pucg
