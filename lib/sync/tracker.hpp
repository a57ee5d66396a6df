// An equalizer's carrier loop and lock detector. Both act once for each group of symbols, which
// lets the symbols of a group be decided side by side.
#pragma once

#include "sync/slicer.hpp"

namespace pucg {
namespace {

constexpr int group_length = 16;

template <class Sample>
class Tracker {
    PUCG_TYPES(Sample);
    static constexpr double two_pi = 6.283185307179586;

public:
    explicit Tracker(const Slicer<Sample>& slicer)
        : power_(slicer.power),
          // Decisions on noise miss by about a sixth of the squared spacing.
          lock_level_(std::min(Real(0.08) * slicer.spacing * slicer.spacing, Real(0.18) * power_)),
          rotors_(group_length), phase_errors_(2 * group_length), error_powers_(2 * group_length) {
        reset();
    }

    void reset() {
        phase_ = frequency_ = 0;
        mse_ = power_;
        locked_ = false;
        phase_errors_.clear();
        error_powers_.clear();
        make_rotors();
    }
    // `slot` is the place of the next symbol in its group.
    void steer(double phase, double frequency, int slot) {
        phase_ += phase + (frequency_ - frequency) * slot;
        frequency_ = frequency;
        make_rotors();
    }
    Status status() const { return {frequency_, mse_, locked_}; }

    // The carrier at each symbol of the group.
    View<Sample> rotors() const { return rotors_; }

    PUCG_INLINE void observe(int slot, Scalar symbol, Scalar target) {
        phase_errors_[slot] = (symbol * target.conj()).im;
        error_powers_[slot] = (target - symbol).power();
    }
    PUCG_INLINE void observe(int slot, Pack symbols, Pack targets) {
        S::store(&phase_errors_[slot], (symbols * targets.conj()).im);
        S::store(&error_powers_[slot], (targets - symbols).power());
    }

    // Returns the lock or unlock event, if any.
    PUCG_INLINE std::uint8_t end_group(Target target, bool track) {
        Real error = mean(error_powers_);
        // Also true of a NaN. Such a group says nothing about the phase.
        const bool lost = target == Target::none || target == Target::modulus || !(error < power_);
        if (lost)
            error = power_;
        if (S::complex && (track || frequency_ != 0)) {
            phase_ += frequency_ * group_length;
            if (track && !lost) {
                const double cycles = mean(phase_errors_) * (1 / (two_pi * power_));
                phase_ += 0.4 * cycles;
                frequency_ += 0.04 / group_length * cycles;
            }
            phase_ -= Simd<double>::round(phase_);
            make_rotors();
        }
        mse_ += (error - mse_) * (mse_ > 2 * lock_level_ ? Real(0.5) : Real(0.125));
        const bool was_locked = locked_;
        locked_ = mse_ < lock_level_ * (locked_ ? Real(1.5) : Real(1));
        return locked_ == was_locked ? 0 : locked_ ? event::lock : event::unlock;
    }

private:
    static PUCG_INLINE Real mean(const Buffer<Real>& values) {
        Vector sum = S::load(&values[0]);
        for (int i = lanes; i < group_length; i += lanes)
            sum += S::load(&values[i]);
        return S::total(sum) / group_length;
    }

    PUCG_INLINE void make_rotors() {
        for (int i = 0; i < group_length; i += lanes) {
            const Vector cycles = Real(phase_) + (S::ramp() + Real(i)) * Real(frequency_);
            rotors_.store(i, S::complex ? rotor(cycles) : Pack{S::splat(1)});
        }
    }

    // exp(2 pi j cycles): the Taylor series at half the angle, squared.
    static PUCG_INLINE Pack rotor(Vector cycles) {
        const Vector angle = (cycles - S::round(cycles)) * Real(two_pi / 2);
        const Vector square = angle * angle;
        constexpr int terms = sizeof(Real) == 4 ? 6 : 10;
        Vector cosine = S::splat(taylor(2 * terms)), sine = S::splat(taylor(2 * terms + 1));
        PUCG_UNROLL
        for (int k = terms - 1; k >= 0; --k) {
            cosine = taylor(2 * k) - cosine * square;
            sine = taylor(2 * k + 1) - sine * square;
        }
        const Pack half{cosine, sine * angle};
        return half * half;
    }
    static PUCG_INLINE constexpr Real taylor(int order) {
        double factorial = 1;
#pragma GCC unroll 24
        for (int k = 2; k <= order; ++k)
            factorial *= k;
        return Real(1 / factorial);
    }

    const Real power_, lock_level_;
    double phase_ = 0, frequency_ = 0; // cycles at the group's first symbol; cycles a symbol
    Real mse_ = 0;
    bool locked_ = false;
    Array<Sample> rotors_;
    Buffer<Real> phase_errors_, error_powers_;
};

} // namespace
} // namespace pucg
