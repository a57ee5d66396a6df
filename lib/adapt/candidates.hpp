// The estimates of the path that compete for a canceller's output. See reference/candidates.py.
#pragma once

#include "adapt/likelihood.hpp"
#include "adapt/path.hpp"

namespace pucg {
namespace {

template <class Sample>
class Candidates {
    PUCG_TYPES(Sample);
    using Owned = std::unique_ptr<Path<Sample>>;

public:
    Owned current, fresh, former; // only the default algorithm has the last two

    // Drops all but the current taps. The user's are believed until they fail.
    void trust(bool given) {
        now_ = {};
        now_.earned = given, now_.grace = GRACE * current->size;
    }
    void archive(Archive& archive) {
        archive(now_);
        for_each([&](Path<Sample>& path) { archive(path); });
    }

    template <class Body>
    PUCG_INLINE void for_each(Body body) {
        body(*current);
        if (!__builtin_expect(now_.trying || now_.keeping, 0))
            return;
        if (now_.trying)
            body(*fresh);
        if (now_.keeping)
            body(*former);
    }
    void stop_trials() { now_.trying = now_.keeping = false, now_.fresh_share = 0; }
    bool contested() const { return now_.trying || now_.keeping; }
    // Returns the estimates to use, given those of the current taps.
    PUCG_OUTLINE Pack filter_others(const Lines<Sample>& lines, int slot, int count, Pack targets,
                                    Pack estimates) {
        current->outputs.store(slot, estimates);
        for (Path<Sample>* other :
             {now_.keeping ? &*former : nullptr, now_.trying ? &*fresh : nullptr})
            if (other)
                other->outputs.store(slot, other->filter(lines, count, targets));
        if (now_.fresh_share > 0)
            return estimates + (fresh->outputs.load(slot) - estimates).scaled(now_.fresh_share);
        return estimates;
    }

    // Of the fresh fit in the estimate, and of the estimate in what is subtracted.
    Real fresh_share() const { return now_.fresh_share; }
    Real share() const { return now_.share; }
    bool earned() const { return now_.earned; }
    bool cancelling() const { return now_.against_none.score > TEST_CEILING / 2; }

    // Whether the taps were only fitted to the noise before x rose to this level.
    bool outgrown(Real level) {
        if (now_.earned || !(level > Real(INPUT_ONSET) * now_.level))
            return false;
        const bool first = now_.level == 0;
        trust(false);
        now_.level = level;
        return !first;
    }

    // After the group that starts at `slot`. Returns whether other taps have taken over, or with a
    // fixed memory, whether the statistics should restart.
    PUCG_INLINE bool end_group(View<Sample> targets, View<Sample> estimates, int slot,
                               bool robust) {
        const auto left_by = [&](View<Sample> outputs) PUCG_LAMBDA {
            Vector sum{};
            for (int i = slot; i < slot + GROUP; i += lanes)
                sum += (targets.load(i) - outputs.load(i)).power();
            return S::total(sum);
        };
        SequentialTest& test = now_.against_none;
        const Real whole = (targets + slot).energy(GROUP), error = left_by(estimates);
        if (!(test.accepted() && error <= whole)) {
            test.add(whole, error);
            now_.share = Real(test.share(-TEST_FADE));
        }
        if (test.accepted())
            now_.earned = now_.proved = true;
        const bool failed = test.score <= (robust ? TEST_CEILING + TEST_FLOOR : TEST_FLOOR) &&
                            std::exchange(now_.proved, false);
        if (!robust)
            return failed;

        bool changed = false;
        now_.tried += GROUP;
        if (now_.trying || now_.keeping) {
            const double left = left_by(current->outputs);
            if (now_.trying)
                now_.of_fresh.add(left, left_by(fresh->outputs));
            if (now_.keeping)
                now_.of_former.add(left, left_by(former->outputs));
            changed = settle();
        }
        const bool free = now_.tried >= YOUTH * fresh->size;
        now_.grace -= now_.grace > 0 ? GROUP : 0;
        const bool spared = now_.grace > 0 && now_.share > 0;
        if (free && (failed || (!spared && (now_.trying ? fresh : current)->learner->lagging())))
            try_afresh(error < whole);
        return changed;
    }

    PUCG_RARE void try_afresh(bool from_current) {
        current->learner->heed();
        fresh->taps.assign(current->taps, 1, fresh->size);
        if (!from_current)
            fresh->taps.clear();
        fresh->restart(0);
        now_.trying = true, now_.tried = 0, now_.of_fresh = {}, now_.fresh_share = 0;
    }

private:
    PUCG_OUTLINE bool settle() {
        bool changed = false;
        now_.kept += GROUP;
        if (now_.keeping && now_.of_former.score > TEST_FADE) {
            std::swap(current, former);
            current->filled = 0;
            current->learner->heed();
            now_.against_none.score = std::max(now_.against_none.score, 0.0);
            now_.trying = now_.keeping = false, changed = true;
        } else if (now_.trying && now_.of_fresh.accepted()) {
            if (!std::exchange(now_.keeping, true))
                std::swap(current, former), now_.kept = 0, now_.of_former = {TEST_FLOOR};
            std::swap(current, fresh);
            now_.trying = false, changed = true, now_.grace = GRACE * fresh->size;
        } else if (now_.trying && now_.of_fresh.score < 0 && now_.tried >= YOUTH * fresh->size) {
            now_.trying = false;
            current->learner->heed();
        }
        now_.keeping &= now_.kept < KEEPING;
        now_.fresh_share = now_.trying ? Real(now_.of_fresh.share(TEST_FADE)) : 0;
        return changed;
    }

    struct {
        SequentialTest against_none, of_fresh, of_former;
        std::int64_t tried = 0, kept = 0, grace = 0; // samples
        Real share = 1, fresh_share = 0;
        Real level = 0; // of the input, when the taps began to learn
        bool trying = false, keeping = false;
        bool earned = false, proved = false; // the taps have reduced the error: ever, and lately
    } now_;
};

} // namespace
} // namespace pucg
