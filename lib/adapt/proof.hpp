// Lets a canceller subtract only what has proved itself. reference/proof.py explains it.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

template <class Sample>
class Proof {
    PUCG_TYPES(Sample);

public:
    explicit Proof(int taps) : taps_(taps), targets_(GROUP), errors_(GROUP) {}

    void trust() {
        now_.score = 0;
        now_.proved = 0;
        now_.share = 1;
    }
    void reset() {
        now_ = {};
        targets_.clear();
        errors_.clear();
    }
    void archive(Archive& archive) { archive(now_, targets_, errors_); }

    // Of the filter's output, what is subtracted.
    Real share() const { return now_.share; }

    // Says whether the taps came from the user, who is believed until they fail.
    void credit(bool given) { now_.earned = given; }
    // Whether the taps were only fitted to the noise before this, the first word.
    bool outgrown(Real level) {
        if (now_.earned || !(level > Real(FIRST_WORD) * now_.level))
            return false;
        trust();
        return std::exchange(now_.level, level) != 0;
    }

    // What to subtract from the targets, at `slot` in the group.
    PUCG_INLINE Pack vet(int slot, Pack targets, Pack estimates) {
        const Vector power = targets.power();
        targets_.store(slot, {power});
        errors_.store(slot, {(targets - estimates).power()});
        const Pack used = estimates.scaled(now_.share), left = targets - used;
        const Vector limit = S::larger(power, S::splat(now_.peak)) * Real(PEAK_LIMIT);
        if (__builtin_expect(!S::below(limit, left.power()), 1))
            return used;
        return (targets - left.scaled(S::root(limit / left.power())))
            .where(limit < left.power(), used);
    }

    // Returns whether taps that had proved themselves have now failed.
    PUCG_INLINE bool end_group() {
        const Real target = sum_of<GROUP>(targets_.re), error = sum_of<GROUP>(errors_.re);
        Vector peak = S::splat(now_.peak * Real(PEAK_DECAY));
        for (int i = 0; i < GROUP; i += lanes)
            peak = S::larger(targets_.load(i).re, peak);
        now_.peak = S::largest(peak);
        if (!(target + error > 0))
            return false;
        // About GROUP log(target / error), but bounded.
        const Real evidence =
            2 * GROUP * (error < S::infinity ? (target - error) / (target + error) : -1);
        now_.score = std::clamp(now_.score + evidence, Real(PROOF_FLOOR), Real(PROOF_CEILING));
        now_.share = std::clamp(1 + now_.score / Real(PROOF_FADE), Real(0), Real(1));
        if (now_.score == Real(PROOF_CEILING))
            now_.proved = std::min(now_.proved + GROUP, YOUTH * taps_), now_.earned = true;
        return now_.score == Real(PROOF_FLOOR) && std::exchange(now_.proved, 0) == YOUTH * taps_;
    }

private:
    const int taps_;
    struct {
        Real score = 0, share = 1, peak = 0;
        int proved = 0; // samples spent at the ceiling
        Real level = 0; // of the input, when the taps began to learn
        bool earned = false;
    } now_;
    Array<Real> targets_, errors_;
};

} // namespace
} // namespace pucg
