// The normal equations of weighted least squares, in one precision. reference/equations.py
// explains.
#pragma once

#include "adapt/conjugate.hpp"
#include "adapt/covariance.hpp"
#include "simd/cholesky.hpp"

namespace pucg {
namespace {

template <class Sample>
class Equations {
    PUCG_TYPES(Sample);
    template <class>
    friend class Equations;

public:
    explicit Equations(const Lines<Sample>& lines)
        : size_(lines.taps), covariance_(lines), r_(size_), steps_(size_),
          factor_(size_ <= MOST_FACTORED_TAPS ? size_ : 0), recent_(size_), motion_(size_),
          pushed_(size_), before_(size_), levels_(size_), per_level_(size_), move(size_) {}

    PUCG_RARE void clear() {
        r_.clear();
        std::fill_n(peaks_, max_inputs + 1, Real{});
        settle();
    }
    // The present taps are taken for the solution.
    PUCG_RARE void settle() {
        steps_.clear();
        recent_.clear();
        motion_.clear();
        pushed_.clear();
        cost_ = 0;
    }
    void archive(Archive& archive) {
        archive(r_, steps_, recent_, motion_, pushed_, peaks_, cost_);
    }

    // From the other precision. A little is added to R, which rounding may have left indefinite.
    template <class Other>
    PUCG_RARE void take_over(const Equations<Other>& other) {
        const auto converted = [](auto value) { return Scalar{Real(value.re), Real(value.im)}; };
        for (int j = 0; j < size_; ++j) {
            for (int i = 0; i < size_; ++i)
                r_.set(i, j, converted(other.r_.at(i, j)));
            r_.add_to_diagonal(j, Real(SINGLE_RIDGE * other.levels_.re[j]));
            steps_.residual.set(j, converted(other.steps_.residual[j]));
            recent_.set(j, converted(other.recent_[j]));
            motion_.set(j, converted(other.motion_[j]));
            pushed_.set(j, converted(other.pushed_[j]));
        }
        std::copy_n(other.peaks_, max_inputs + 1, peaks_);
        cost_ = other.cost_;
        steps_.turn();
    }

    // Correlates a block, and returns its energy for each forward tap.
    PUCG_INLINE Real take(const Block<Sample>& block) {
        return covariance_.take(block, steps_.direction);
    }
    // After `take`: the block's gradient along the recent steps, and those steps' energy under R.
    PUCG_INLINE Real gradient_along_motion() const {
        return motion_.inner(steps_.direction, size_);
    }
    PUCG_INLINE Real energy_of_motion() const { return motion_.inner(pushed_, size_); }

    // Adds the block, and opens its steps. `anchor` adds so many times R's level to its diagonal.
    PUCG_INLINE void add(const Block<Sample>& block, double error, Real decay, Real weight,
                         Real anchor, Real fade, Real mass, Real ridge) {
        cost_ = decay * cost_ + weight * error;
        covariance_.add(block, decay, weight, r_);
        measure_levels(block.lines, decay, anchor);
        ridge_ = ridge, fade_ = fade, emphasis_ = fade / weight, push_ = emphasis_ / mass;
        const View<Sample> g = steps_.residual, gradient = steps_.direction;
        for (int i = 0; i < size_; i += lanes) {
            // The taps stood still over the block, so g stays the true residual.
            const Pack residual = g.load(i).scaled(decay) + gradient.load(i).scaled(weight);
            const Pack recent = recent_.load(i).scaled(decay);
            recent_.store(i, recent);
            before_.store(i, residual);
            g.store(i, residual - recent.scaled(ridge));
            move.store(i, {});
        }
    }
    // After the last step.
    PUCG_INLINE void close() {
        Vector fall{};
        const View<Sample> g = steps_.residual;
        for (int i = 0; i < size_; i += lanes) {
            const Pack recent = held(i);
            const Pack residual = g.load(i) + recent.scaled(ridge_);
            recent_.store(i, recent);
            g.store(i, residual);
            motion_.store(i, motion_.load(i).scaled(fade_) + move.load(i).scaled(emphasis_));
            pushed_.store(i, pushed_.load(i).scaled(fade_) +
                                 (before_.load(i) - residual).scaled(push_));
            fall += move.load(i).inner(before_.load(i) + residual);
        }
        cost_ -= S::total(fall);
    }

    // One conjugate-gradient step, which returns the fall in the cost. A rule may thin it.
    template <class Rule>
    Real step(Rule& rule) {
        // In units of taps, so that no product leaves single precision.
        const View<Sample> z = steps_.direction;
        for (int i = 0; i < size_; i += lanes)
            z.store(i, steps_.residual.load(i).scaled(per_level_.load(i).re));
        if (!rule.choose(z))
            return 0;
        if (rule.partial)
            rule.thin(z, z);
        return steps_.step(move, [&](View<Sample> p, View<Sample> q) PUCG_LAMBDA {
            if (rule.partial)
                rule.thin(p, p);
            r_.multiply(p, rule.choice(), q);
            for (int i = 0; i < size_; i += lanes)
                q.store(i, q.load(i) + p.load(i).scaled(loading(i)));
        });
    }

    struct Trial {
        double fall, least_pivot;
    };
    // Solves outright under another ridge, and says what that would take off the unloaded cost.
    PUCG_OUTLINE Trial try_ridge(double ridge) {
        const double least_pivot = factor_.factor(r_, tried_ = Real(ridge), levels_);
        if (least_pivot == 0)
            return {0, 0};
        const View<Sample> z = steps_.direction;
        for (int i = 0; i < size_; i += lanes)
            z.store(i, steps_.residual.load(i) + held(i).scaled(ridge_ - tried_));
        factor_.solve(z);
        Vector fall{};
        for (int i = 0; i < size_; i += lanes)
            fall += z.load(i).inner(steps_.residual.load(i) + held(i).scaled(ridge_ + tried_) +
                                    z.load(i).scaled(levels_.load(i).re * tried_));
        return {S::total(fall), least_pivot};
    }
    // The weighted squared error, after the block's steps so far.
    PUCG_OUTLINE double present_cost() const {
        Vector fall{};
        for (int i = 0; i < size_; i += lanes)
            fall += move.load(i).inner(before_.load(i) + steps_.residual.load(i) +
                                       held(i).scaled(ridge_));
        return cost_ - S::total(fall);
    }
    // Makes the step of the last trial, and keeps its ridge.
    PUCG_OUTLINE void accept() {
        const View<Sample> z = steps_.direction, g = steps_.residual;
        const Real before = std::exchange(ridge_, tried_);
        r_.template multiply<0>(z, r_.all(), [&](int i, Pack product) PUCG_LAMBDA {
            g.store(i, g.load(i) + held(i).scaled(before - ridge_) - product -
                           z.load(i).scaled(loading(i)));
        });
        move.add(z, {1}, size_);
        steps_.turn();
    }

private:
    PUCG_INLINE Vector loading(int i) const { return levels_.load(i).re * ridge_; }
    // What each unit of ridge takes off the residual.
    PUCG_INLINE Pack held(int i) const {
        return recent_.load(i) + move.load(i).scaled(levels_.load(i).re);
    }

    // Each source has a level of its own, which scales its loading and its part of each step.
    void measure_levels(const Lines<Sample>& lines, Real decay, Real anchor) {
        const Real fall = std::sqrt(decay);
        for (int source = 0; source < lines.sources(); ++source) {
            Real level = 0, taps = 0;
            lines.for_taps_of(source, [&](int i) PUCG_LAMBDA { level += r_.at(i, i).re, ++taps; });
            level /= taps;
            if (anchor > 0)
                lines.for_taps_of(source, [&](int i) { r_.add_to_diagonal(i, level * anchor); });
            const Real peak = peaks_[source] = std::max(level, peaks_[source] * fall);
            const Real inverse = peak > std::numeric_limits<Real>::min() ? 1 / peak : 0;
            if (lines.sources() > 1) {
                lines.for_taps_of(source, [&](int i) PUCG_LAMBDA {
                    levels_.re[i] = peak, per_level_.re[i] = inverse;
                });
                continue;
            }
            for (int i = 0; i < size_; i += lanes)
                levels_.store(i, {S::splat(peak)}), per_level_.store(i, {S::splat(inverse)});
        }
    }

    const int size_;
    Covariance<Sample> covariance_;
    Matrix<Sample> r_;
    ConjugateSteps<Sample> steps_;
    Cholesky<Sample> factor_;
    Array<Sample> recent_; // the steps within the memory, each times the levels of its time
    Array<Sample> motion_,
        pushed_;           // those steps, with each block's weight undone; R / mass times them
    Array<Sample> before_; // the residual before this block's steps
    double cost_ = 0;
    Array<Real> levels_, per_level_;
    Real peaks_[max_inputs + 1] = {};
    Real ridge_ = 0, tried_ = 0, fade_ = 0, emphasis_ = 0, push_ = 0;

public:
    Array<Sample> move; // this block's step
};

// The equations of single-precision samples, in double precision.
template <class Sample>
class DoubleEquations {
    using Wide = std::conditional_t<Simd<Sample>::complex, std::complex<double>, double>;

public:
    explicit DoubleEquations(const Lines<Sample>& lines)
        : lines_(lines.layout(), longest_block(lines.taps)), u_(lines.taps),
          errors_(longest_block(lines.taps)), equations(lines_) {}

    // Without its targets, which the equations do not read.
    Block<Wide> widened(const Block<Sample>& block) {
        lines_.forward.widen(block.lines.forward, block.count);
        if (lines_.feedback.taps)
            lines_.feedback.widen(block.lines.feedback, block.count + 1);
        if (block.count == 1)
            u_.widen(block.u, lines_.taps);
        errors_.widen(block.errors, block.count);
        return {lines_, block.clock, block.count, u_, errors_, errors_};
    }

private:
    Lines<Wide> lines_;
    Array<Wide> u_, errors_;

public:
    Equations<Wide> equations;
};

} // namespace
} // namespace pucg
