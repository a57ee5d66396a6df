// The carrier: a third-order loop, updated once a group so that its symbols can be decided
// together.
#pragma once

#include "sync/narrowing.hpp"

namespace pucg {
namespace {

struct CarrierState {
    double phase = 0, frequency = 0, ramp = 0; // in cycles and outputs, at the group's first output
    Narrowing loop{pole_for(CARRIER_FIRST, GROUP, 3)};
    double lopsided = 0.5, usual_swell = 0, swell = 0, fading = 0;
    double variance = 0; // of the last phase error

    PUCG_INLINE void coast(double outputs) {
        phase += (frequency + ramp * outputs / 2) * outputs;
        phase -= Simd<double>::round(phase);
        frequency += ramp * outputs;
    }
    // Over a long gap, a ramp that is only noise does more harm than none.
    void drop_doubtful_ramp() {
        if (square(ramp * GROUP * GROUP) <
            STEP_VARIANCES * 3 / 16 * std::pow(loop.pole, 5) * variance)
            ramp = 0;
    }
};

template <class Sample>
class Carrier {
    PUCG_TYPES(Sample);

public:
    Carrier() : rotors_(GROUP) { set({}); }

    void archive(Archive& archive) { archive(now_, rotors_); }
    const CarrierState& state() const { return now_; }
    void set(const CarrierState& state) {
        now_ = state;
        make_rotors();
    }
    // `slot` is the place of the next symbol in its group.
    void steer(double phase, double frequency, int slot) {
        now_.phase += phase + (now_.frequency - frequency) * slot;
        now_.frequency = frequency;
        make_rotors();
    }

    // The carrier at each symbol of the group.
    View<Sample> rotors() const { return rotors_; }
    // How it turns back over 1, 2, 3... symbols, from `first` + 1 on.
    PUCG_INLINE Pack turns_back(int first) const {
        return rotor((S::ramp() + Real(first + 1)) * Real(-now_.frequency));
    }

    // `error` is the group's mean phase error and `swell` its mean error of size, both over 2 pi.
    // `variance` is what noise gives each.
    PUCG_INLINE void correct(double error, double swell, double variance) {
        now_.usual_swell += (swell - now_.usual_swell) * (1.0 / (4 * LAG_UPDATES));
        swell -= now_.usual_swell;
        now_.swell += (swell - now_.swell) * (1.0 / LAG_UPDATES);
        now_.fading += (square(now_.swell) - now_.fading) * (1.0 / (2 * LAG_UPDATES));
        now_.lopsided +=
            ((std::abs(error) > std::abs(swell)) - now_.lopsided) * (1.0 / (2 * LAG_UPDATES));
        now_.variance =
            restless() ? variance : std::max(variance, (2 * LAG_UPDATES - 1) * now_.fading);
        now_.loop.update(error, now_.variance, pole_for(CARRIER_NARROWEST, GROUP, 3),
                         pole_for(CARRIER_WIDEST, GROUP, 3));
        const double pole = now_.loop.pole, kept = 1 - pole;
        const double faster = 1.5 * pole * pole * (1 + kept) * error * (1.0 / GROUP);
        // The error belongs to the middle of the group.
        now_.phase += (1 - kept * kept * kept) * error - faster * (GROUP - 1) / 2;
        now_.frequency += faster;
        now_.ramp += pole * pole * pole * error * (1.0 / (GROUP * GROUP));
    }
    // Takes over, slowly, a rotation in cycles an output that the channel tracker has been
    // following.
    void lean(double rotation) {
        if (restless())
            return;
        now_.frequency += pole_for(ROTATION_LOOP, GROUP, 1) * rotation;
        if (std::abs(now_.ramp) < FALSE_RAMP)
            now_.ramp *= 1 - 1.0 / (4 * LAG_UPDATES);
    }
    PUCG_INLINE void end_group(bool corrected) {
        if (!S::complex || (!corrected && now_.frequency == 0 && now_.ramp == 0))
            return;
        now_.coast(GROUP);
        make_rotors();
    }

private:
    bool restless() const { return now_.lopsided > RESTLESS; }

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
