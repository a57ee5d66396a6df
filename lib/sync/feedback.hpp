// Decision feedback for a vector of outputs.
//
// It works on decisions with the carrier taken off, so that from one to the next there is only a
// product and the slicer to wait for.
#pragma once

#include "adapt/lines.hpp"
#include "sync/carrier.hpp"

namespace pucg {
namespace {

template <class Sample>
class Feedback {
    PUCG_TYPES(Sample);

public:
    // With more, a vector product for each output is quicker.
    static constexpr int most_taps = 8;

    explicit Feedback(int taps)
        : count_(taps), back_(most_taps), taps_(most_taps), decided_(most_taps + GROUP) {}

    void archive(Archive& archive) { archive(back_, decided_); }

    // Takes the past decisions from the delay line, derotated by this vector's carrier.
    PUCG_INLINE void begin(const Carrier<Sample>& carrier, View<Sample> past, int slot) {
        for (int i = 0; i < count_; i += lanes)
            back_.store(i, carrier.turns_back(i));
        const Scalar rotor = carrier.rotors()[slot];
        for (int k = 0; k < count_; ++k)
            decided_.set(most_taps + slot - 1 - k, past[k] * (rotor * back_[k]).conj());
    }

    // Adds the feedback to `symbols`, and sets `targets` to decide(symbol, k), from `slot` on.
    template <class Decide>
    PUCG_INLINE void run(View<Sample> taps, int slot, int count, View<Sample> symbols,
                         View<Sample> targets, Decide decide) {
        for (int i = 0; i < count_; i += lanes)
            taps_.store(i, taps.load(i) * back_.load(i));
        const View<Sample> decided = decided_ + (most_taps + slot), weights = taps_;
        const Scalar first = weights[0];
        Scalar last = decided[-1];
        for (int k = 0, older = count_ - 1; k < count; ++k) {
            Scalar symbol = symbols[k];
            for (int j = older; j > 0; --j)
                symbol = symbol.plus(weights[j], decided[k - 1 - j]);
            symbol = symbol.plus(first, last);
            last = decide(symbol, k);
            symbols.set(k, symbol), targets.set(k, last), decided.set(k, last);
        }
    }

private:
    const int count_;
    Array<Sample> back_, taps_, decided_;
};

} // namespace
} // namespace pucg
