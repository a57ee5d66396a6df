// A checkpoint of the last good state. One is kept only once it has worked for a while, so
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
    void forget() { now_.valid = false, after_bad_frame(); }
    bool valid() const { return now_.valid; }
    const Settings& settings() const { return now_.kept; }
    const Array<Sample>& taps() const { return taps_; }
    // Where the kept carrier would be by this output.
    CarrierState carrier_at(std::int64_t clock) const {
        CarrierState carrier = now_.kept.carrier;
        // Over a long gap, a ramp that is only noise does more harm than none.
        if (square(carrier.ramp) < STEP_VARIANCES * carrier.rr)
            carrier.ramp = 0;
        carrier.coast(double(clock - now_.kept.clock));
        return carrier;
    }
    void turn(double phase) { now_.kept.carrier.phase += phase, now_.next.carrier.phase += phase; }

    void after_bad_frame() { now_.has_next = false, now_.proof = 0; }
    template <class Describe>
    PUCG_INLINE void after_good_frame(View<Sample> taps, double evidence, Describe describe) {
        now_.proof += std::min(evidence, MOST_EVIDENCE / PROOF_FRAMES);
        if (!now_.valid) {
            taps_.copy(taps, size_);
            now_.kept = describe(), now_.valid = true;
        } else if (now_.proof >= MOST_EVIDENCE) {
            if (std::exchange(now_.has_next, true))
                taps_.copy(next_taps_, size_), now_.kept = now_.next;
            next_taps_.copy(taps, size_), now_.next = describe(), now_.proof = 0;
        }
    }

private:
    const int size_;
    Array<Sample> taps_, next_taps_;
    struct {
        Settings kept, next;
        double proof = 0; // evidence since `next`
        bool valid = false, has_next = false;
    } now_;
};

} // namespace
} // namespace pucg
