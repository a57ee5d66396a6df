// Whether the outputs are data. reference/lock.py explains the evidence.
#pragma once

#include "adapt/lines.hpp"
#include "sync/slicer.hpp"

namespace pucg {
namespace {

template <class Sample>
class Lock {
    PUCG_TYPES(Sample);

public:
    explicit Lock(const Slicer<Sample>& slicer) : slicer_(slicer) {
        const double bins = std::min(64, slicer.count());
        least_variety_ = VARIETY * bins * (1 - std::pow(1 - 1 / bins, window));
        reset();
    }

    void reset() {
        now_ = {};
        now_.mse = slicer_.power;
    }
    void archive(Archive& archive) { archive(now_); }

    Real mse() const { return now_.mse; }
    // Never so small that rounding would look like a signal.
    Real noise() const { return std::max(now_.mse, Real(1e-4) * slicer_.power); }
    Real error() const { return now_.error; } // of the last frame alone
    bool locked() const { return now_.locked; }
    bool close() const { return now_.close; }   // the last frame lay near its targets
    bool near() const { return now_.near; }     // or at least nearer than noise would
    bool varied() const { return now_.varied; } // those were not a pattern
    PUCG_INLINE void note(Target target) { now_.targets |= 1 << int(target); }

    // From a group's mean error power, and its mean phase error in radians.
    PUCG_INLINE void end_group(Real error, Real phase) {
        const Real least = Real(SMALLEST_JOLT) * slicer_.cell;
        now_.jolted |=
            !(error < Real(JOLT) * now_.mse + least) ||
            phase * phase * slicer_.power > Real(PHASE_JOLT) * now_.mse / (2 * GROUP) + least;
        const bool far = now_.mse > Real(3 * LOCK_ERROR) * slicer_.cell;
        now_.mse += ((error < slicer_.power ? error : slicer_.power) - now_.mse) *
                    (far ? Real(0.5) : Real(0.125));
    }

    // Returns the events.
    std::uint8_t end_frame(View<Sample> symbols, View<Sample> targets) {
        Vector all{}, across{};
        for (int i = 0; i < FRAME; i += lanes) {
            const Pack error = targets.load(i) - symbols.load(i);
            const Vector turned = (error * targets.load(i).conj()).im;
            all += error.power(), across += turned * turned;
        }
        const Real tangential = S::total(across) / slicer_.power,
                   radial = S::total(all) - tangential;
        now_.error = S::total(all) / FRAME;
        const int seen = std::exchange(now_.targets, 0);
        const bool known = seen & 1 << int(Target::known);
        const bool aimless = seen & (1 << int(Target::none) | 1 << int(Target::modulus));
        const Real evidence =
            1 - std::max(radial, tangential) / (Real(LOCK_ERROR * FRAME) * slicer_.cell);
        now_.close = evidence > 0 && !aimless;
        now_.near = evidence > Real(NEAR_SCORE) && !aimless;
        now_.varied = is_varied(targets) || known || aimless;
        const Real score = aimless || !(evidence > -Real(TOP_SCORE)) ? -Real(TOP_SCORE)
                           : now_.varied                             ? evidence
                                                                     : -1;
        now_.score = std::clamp(now_.score + score, Real(0), Real(TOP_SCORE));

        const bool was_locked = now_.locked, jolted = std::exchange(now_.jolted, false);
        now_.locked = was_locked ? now_.score > 0 : now_.score >= Real(LOCK_SCORE);
        now_.doubt = !known && (now_.doubt || jolted || (!now_.close && !now_.locked));
        const std::uint8_t doubt =
            now_.locked && std::exchange(now_.doubt, false) ? event::ambiguous : 0;
        return doubt | (now_.locked == was_locked ? 0 : now_.locked ? event::lock : event::unlock);
    }

private:
    static constexpr int window = 32;
    typedef std::int8_t Bytes
        __attribute__((vector_size(vector_bytes < 32 ? 16 : 32), aligned(1), may_alias));

    PUCG_INLINE bool is_varied(View<Sample> targets) {
        std::int8_t* const numbers = now_.numbers;
        std::copy_n(numbers + FRAME, window, numbers);
        for (int i = 0; i < FRAME; i += lanes) {
            const auto whole =
                __builtin_convertvector(slicer_.number(targets.load(i)), typename S::Mask);
            for (int k = 0; k < lanes; ++k)
                numbers[window + i + k] = std::int8_t(whole[k]);
        }
        std::uint64_t present = 0;
        constexpr int vectors = FRAME / sizeof(Bytes);
        Bytes matches[vectors] = {};
#pragma GCC unroll 4
        for (int k = 0; k < window; ++k) {
            const std::int8_t number = numbers[FRAME + k];
            present |= std::uint64_t{1} << (number & 63);
            PUCG_UNROLL
            for (int v = 0; v < vectors; ++v) // lags of 64 down to 1
                matches[v] -= reinterpret_cast<const Bytes*>(numbers + k)[v] == number;
        }
        std::uint64_t words[FRAME / 8], repeats = 0;
        for (Bytes& some : matches)
            some = some >= REPEATS;
        std::memcpy(words, matches, sizeof words);
        for (const std::uint64_t word : words)
            repeats |= word;
        return !repeats && __builtin_popcountll(present) > least_variety_;
    }

    const Slicer<Sample>& slicer_;
    double least_variety_;
    struct {
        Real mse = 0, error = 0, score = 0;
        int targets = 0;
        bool locked = false, close = false, near = false, varied = true, jolted = false,
             doubt = false;
        std::int8_t numbers[window + FRAME] = {};
    } now_;
};

} // namespace
} // namespace pucg
