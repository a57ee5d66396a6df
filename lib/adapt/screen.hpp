// An impulse blanker: bars learning from samples that are not numbers or far above the level.
#pragma once

#include "adapt/lines.hpp"

namespace pucg {
namespace {

template <class Sample>
class Screen {
    PUCG_TYPES(Sample);

public:
    // `span` is the number of outputs that a sample can stay in the line.
    explicit Screen(int span) : span_(span) { reset(); }

    void reset() {
        now_ = {};
        std::fill_n(now_.limits, max_inputs + 1, largest);
    }
    void archive(Archive& archive) { archive(now_); }

    // Samples now take this long to reach the line.
    void lengthen(int delay) { now_.delay = delay; }

    // Looks at `count` samples of one signal, which start `first` samples into the frame.
    // Returns them, with zeros for those that are not numbers.
    PUCG_INLINE Pack check(int signal, Pack values, int first, int count, int sps) {
        const Vector power = values.power();
        const unsigned used = (1u << std::min(lanes, count)) - 1;
        if (__builtin_expect((S::below(power, S::splat(now_.limits[signal])) & used) == used, 1))
            return values;
        mark(~S::below(power, S::splat(now_.limits[signal])) & used,
             ~S::below(power, S::splat(largest)) & used, first, sps);
        return values.where(power < largest);
    }

    // Outputs from `slot` on, up to and with the next that brings a bad sample.
    PUCG_INLINE int room(int slot) const {
        const std::uint64_t ahead = now_.bad >> slot;
        return ahead ? __builtin_ctzll(ahead) + 1 : FRAME;
    }
    // After output number `clock - 1`. Returns its event, if any.
    PUCG_INLINE std::uint8_t pass(std::int64_t clock) {
        const int slot = (clock - 1) & (FRAME - 1);
        if (!(now_.bad >> slot & 1))
            return 0;
        const bool invalid = now_.invalid >> slot & 1, first = clock > now_.clean_from;
        now_.clean_from = clock + span_ + now_.delay;
        if (invalid)
            now_.valid_from = now_.clean_from;
        return !first ? 0 : invalid ? event::invalid : event::outlier;
    }
    PUCG_INLINE bool clean_since(std::int64_t clock) const { return clock >= now_.clean_from; }

    bool has_outliers() const { return now_.bad & ~now_.invalid; }
    // Outliers are only the peaks of a new level if much of their frame has risen too.
    template <class Power>
    void inspect(int signal, Power power_at) {
        int risen = 0;
        for (int k = 0; k < FRAME && now_.levels[signal] > 0; ++k)
            risen += power_at(k) > Real(SWELL) * now_.levels[signal];
        now_.swelling |= risen > FRAME / 4;
    }

    // Follows one signal's level, and returns it. Call `end_frame` after the last.
    PUCG_INLINE Real follow(int signal, Real power) {
        Real& level = now_.levels[signal];
        if (now_.bad && level > 0 && !lasting())
            power = std::min(power, 2 * level);
        if (power > 0)
            level = std::max(power, level * Real(LEVEL_DECAY));
        now_.limits[signal] =
            level > 0 && level < largest / Real(OUTLIER) ? level * Real(OUTLIER) : largest;
        return level;
    }
    PUCG_INLINE void end_frame(std::int64_t clock) {
        if (now_.bad && lasting())
            now_.clean_from = std::max(clock, now_.valid_from);
        now_.bad = now_.invalid = 0, now_.swelling = false;
    }
    // The gain control has made the signal this many times as powerful.
    void rescale(int signal, Real factor) {
        now_.levels[signal] *= factor;
        follow(signal, 0);
    }

private:
    // Sums of larger powers would overflow.
    static constexpr Real largest = std::numeric_limits<Real>::max() / Real(1e8);

    bool lasting() const {
        return now_.swelling || __builtin_popcountll(now_.bad & ~now_.invalid) > LASTING_OUTLIERS;
    }
    PUCG_RARE void mark(unsigned bad, unsigned invalid, int first, int sps) {
        for (int k = 0; k < lanes; ++k) {
            if (bad >> k & 1) {
                now_.bad |= std::uint64_t{1} << (first + k) / sps;
                now_.invalid |= std::uint64_t{invalid >> k & 1} << (first + k) / sps;
            }
        }
    }

    const int span_;
    struct {
        std::uint64_t bad = 0, invalid = 0; // a bit for each output of the frame
        bool swelling = false;
        std::int64_t clean_from = INT32_MIN, valid_from = 0, delay = 0;
        Real levels[max_inputs + 1] = {}, limits[max_inputs + 1] = {};
    } now_;
};

} // namespace
} // namespace pucg
