// The last state that proved good. One is kept only when it has gone on working for a while, so
// that it predates any trouble.
#pragma once

#include "sync/carrier.hpp"
#include "sync/level.hpp"

namespace pucg {
namespace {

template <class Sample>
class Fallback {
public:
    struct Settings {
        CarrierState carrier;
        typename Level<Sample>::Settings level;
        std::int64_t clock = 0;
        double step = 0;
        bool still = false; // the channel did not fade, so this will be as good later
    };

    explicit Fallback(int size) : size_(size), taps_(size), next_taps_(size) {}

    void archive(Archive& archive) { archive(now_, taps_, next_taps_); }
    void forget() { now_.valid = now_.has_next = false, now_.good_frames = 1; }
    bool valid() const { return now_.valid; }
    const Settings& settings() const { return now_.kept; }
    const Array<Sample>& taps() const { return taps_; }
    // Where the kept carrier would be by this output.
    CarrierState carrier_at(std::int64_t clock) const {
        CarrierState carrier = now_.kept.carrier;
        carrier.drop_doubtful_ramp();
        carrier.coast(double(clock - now_.kept.clock));
        return carrier;
    }

    void after_bad_frame() { now_.has_next = false, now_.good_frames = 1; }
    template <class Describe>
    PUCG_INLINE void after_good_frame(View<Sample> taps, Describe describe) {
        if (!now_.valid) {
            taps_.copy(taps, size_);
            now_.kept = describe(), now_.valid = true;
        } else if (now_.good_frames++ % PROOF_FRAMES == 0) {
            if (std::exchange(now_.has_next, true))
                taps_.copy(next_taps_, size_), now_.kept = now_.next;
            next_taps_.copy(taps, size_), now_.next = describe();
        }
    }

private:
    const int size_;
    Array<Sample> taps_, next_taps_;
    struct {
        Settings kept, next;
        std::int64_t good_frames = 1;
        bool valid = false, has_next = false;
    } now_;
};

} // namespace
} // namespace pucg
