// Says when to solve the normal equations outright, and under which ridge. See reference/direct.py.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

class DirectSolver {
public:
    explicit DirectSolver(int taps) : taps_(taps), price_(square(taps) / FACTORS_A_SQUARE) {}

    void restart() {
        now_ = {};
        now_.wait = now_.interval = 2 * taps_;
        now_.budget = SAVED_FACTORS * price_;
    }
    void archive(Archive& archive) { archive(now_); }

    double ridge(double loading) const { return std::min(now_.ridge, loading); }

    // After a block with this weighted error energy.
    PUCG_INLINE bool due(int count, double error) {
        now_.noise += (error / count - now_.noise) * std::min(1.0, count / (2.0 * GROUP));
        now_.least_noise = std::min(now_.least_noise, now_.noise);
        now_.budget = std::min(now_.budget + count, SAVED_FACTORS * price_);
        now_.wait -= count;
        const bool risen = now_.tried && now_.noise > RISEN_ERROR * now_.least_noise;
        return (now_.wait <= 0 || risen) && now_.budget > 0 && taps_ <= MOST_FACTORED_TAPS;
    }

    struct Outcome {
        double least_pivot;
        bool starved; // it needed the least ridge that it was allowed
    };
    template <class Equations>
    PUCG_OUTLINE Outcome solve(Equations& equations, double memory, double loading,
                               double least_ridge) {
        const auto attempt = [&](double ridge) {
            now_.budget -= price_;
            return equations.try_ridge(ridge);
        };
        least_ridge = std::min(least_ridge, loading);
        const auto best = attempt(least_ridge);
        const double chance = taps_ * now_.noise;
        const bool worthwhile = best.fall > chance;
        if (worthwhile) {
            // Only the share of the error that the solution leaves is noise.
            const double cost = equations.present_cost();
            const double left = cost > best.fall ? 1 - best.fall / cost : 0;
            const double enough = best.fall - left * chance *
                                                  std::clamp(RIDGE_COST * memory / taps_, 1.0,
                                                             RIDGE_COST * LONGEST_MEMORY);
            now_.ridge = std::min(loading, now_.ridge * RIDGE_STEP);
            // Far below every pivot, one ridge is as good as another.
            const bool matters = best.least_pivot < RIDGE_STEP * loading;
            while (matters && attempt(now_.ridge).fall < enough && now_.ridge > least_ridge)
                now_.ridge = std::max(now_.ridge / RIDGE_STEP, least_ridge);
            equations.accept();
        }
        if (worthwhile)
            now_.wait = now_.interval = taps_ / 2.0;
        else if (now_.wait <= 0)
            now_.wait = now_.interval =
                std::min(3 * now_.interval, LONGEST_WAIT * (taps_ + price_));
        now_.least_noise = now_.noise, now_.tried = true;
        return {best.least_pivot,
                best.least_pivot == 0 || (worthwhile && now_.ridge <= least_ridge)};
    }

private:
    const int taps_;
    const double price_; // of a factor, in samples
    struct {
        double ridge = 1, noise = 0, least_noise = 0;
        double wait = 0, interval = 0, budget = 0; // samples
        bool tried = false;
    } now_;
};

} // namespace
} // namespace pucg
