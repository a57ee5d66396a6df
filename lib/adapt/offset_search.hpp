// Finds a carrier offset that is too large for the taps to converge. See
// reference/offset_search.py.
#pragma once

#include "adapt/lines.hpp"

#include <optional>

namespace pucg {
namespace {

template <class Sample>
class OffsetSearch {
    PUCG_TYPES(Sample);
    using Phasor = std::complex<double>;

public:
    explicit OffsetSearch(int taps)
        : size_(S::complex && taps <= max_taps ? taps : 0), gradient_(size_), sum_(size_),
          last_(size_) {}

    void reset() { now_ = State(); }
    void archive(Archive& archive) { archive(now_, sum_, last_); }

    // After a frame in which no search is wanted.
    PUCG_INLINE void rest() { now_.frames = now_.idle = 0, now_.span = 1, now_.frequency = 0; }

    // Takes a frame of d. Returns an offset, in radians a frame, that differs from the `present`
    // one.
    PUCG_OUTLINE std::optional<double> see(const Lines<Sample>& lines, View<Sample> d,
                                           double present) {
        const int inputs = lines.forward.inputs;
        if (!size_ || ++now_.idle <= now_.pause + 2 * size_ / FRAME)
            return {};
        const View<Sample> x = lines.forward.arrived();
        const double of_x = x.energy(FRAME * inputs), of_d = d.energy(FRAME);
        if (!(of_x > 0 && of_d > 0))
            return {};
        if (now_.frames == 0)
            now_.sums = Sums(), sum_.clear(), last_.clear();
        const Correlation<Sample> job{d + (FRAME - 1), -1, gradient_};
        lines.template correlate<1>(FRAME, &job);
        const Phasor turn = std::polar(1 / std::sqrt(of_x * of_d), -now_.frequency * now_.frames);
        sum_.add(gradient_, {Real(turn.real()), Real(turn.imag())}, size_);
        const Scalar repeat = (x + FRAME * inputs).conj_dot(x, FRAME * inputs);
        now_.sums.repeats += Phasor(repeat.re, repeat.im), now_.sums.energy += of_x;
        if (++now_.frames % now_.span)
            return {};
        const Scalar product = last_.conj_dot(sum_, size_);
        const Phasor term(product.re, product.im);
        now_.sums.terms += term, now_.sums.squares += term * term,
            now_.sums.powers += std::norm(term);
        last_.assign(sum_, 1, size_);
        sum_.clear();
        return decide(present);
    }

private:
    std::optional<double> decide(double present) {
        const Sums& sums = now_.sums;
        const double found = std::norm(sums.terms);
        const bool tone = std::abs(sums.repeats) > sums.energy / 2;
        const bool clear = found > OFFSET_EVIDENCE * sums.powers && !tone;
        if (!clear && now_.frames < now_.span * 4 * OFFSET_EVIDENCE + size_ / 16)
            return {};
        now_.frequency += clear ? std::arg(sums.terms) / now_.span : 0;
        const double frequency = now_.frequency;
        // Of the angle, from the terms' scatter across their sum.
        const double variance =
            (sums.powers - (sums.squares * std::conj(sums.terms * sums.terms)).real() / found) /
            (2 * found);
        const bool differs =
            clear && square((frequency - present) * now_.span) > 2 * OFFSET_EVIDENCE * variance;
        if (clear && 4 * now_.span * FRAME <= size_) {
            now_.span *= 4, now_.frames = 0;
        } else {
            now_.pause = std::min(2 * now_.pause + now_.frames, 32 * now_.frames);
            rest();
        }
        return differs ? std::optional(frequency) : std::nullopt;
    }

    const int size_;
    Array<Sample> gradient_, sum_, last_;
    struct Sums {
        Phasor terms = 0, squares = 0, repeats = 0;
        double powers = 0, energy = 0;
    };
    struct State {
        Sums sums;
        double frequency = 0;
        int frames = 0, span = 1, idle = 0, pause = 0;
    } now_;
};

} // namespace
} // namespace pucg
