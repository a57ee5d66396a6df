// The taps, their learner, and the block of outputs that it has yet to learn from.
// Including a learner's header registers it.
#pragma once

#include "adapt/learners/cg.hpp"
#include "adapt/learners/eds.hpp"
#include "adapt/learners/exact_cg.hpp"
#include "adapt/learners/long_cg.hpp"
#include "adapt/learners/nlms.hpp"
#include "adapt/learners/rls.hpp"

#include <memory>

namespace pucg {
namespace {

template <class Sample>
class Adapter {
    PUCG_TYPES(Sample);

public:
    Adapter(const Lines<Sample>& lines, int most_outputs)
        : size(lines.taps), taps(size), u(size), targets(most_outputs), errors(most_outputs) {}

    static std::unique_ptr<Learner<Sample>> make_learner(Method method,
                                                         const Lines<Sample>& lines) {
        std::unique_ptr<Learner<Sample>> made;
        if (!visit_entry<LearnerEntry, 0>(int(method), [&](auto entry) {
                made.reset(new typename decltype(entry)::template Type<Sample>(lines));
            }))
            throw std::invalid_argument("unknown method");
        return made;
    }
    // A new learner starts from the present taps.
    void replace(std::unique_ptr<Learner<Sample>> next) {
        learner = std::move(next);
        learner->restart(taps.energy(size) > 0 ? ANCHOR * size : 0);
    }
    // For an equalizer.
    void configure(const Algorithm& algorithm, const Lines<Sample>& lines) {
        const int stride = lines.forward.stride;
        const bool by_fft = algorithm.method == Method::exact_cg && algorithm.rule == Rule::full &&
                            algorithm.interval == 0 && size > MOST_STORED_EQUALIZER_TAPS &&
                            !lines.feedback.taps && stride <= max_inputs;
        if (by_fft && !transform_)
            transform_.emplace(
                Signal<Sample>::bins_of(2 * power_of_two_from((size + stride - 1) / stride)));
        if (!learner || algorithm.method != method_ || by_fft != by_fft_)
            replace(by_fft ? std::make_unique<LongCg<Sample>>(lines, *transform_)
                           : make_learner(algorithm.method, lines));
        method_ = algorithm.method, by_fft_ = by_fft;
        learner->configure(algorithm, false);
        filled = 0;
    }
    void restart(double weight) {
        learner->restart(weight);
        filled = 0;
    }
    void archive(Archive& archive) { archive(taps, targets, errors, length, filled, *learner); }

    // `slot` is the next output's place in its group.
    PUCG_INLINE void open(int wanted, int slot) {
        length = wanted;
        // End on a group boundary where the length allows, or every vector would be split.
        if (length % GROUP == 0)
            length -= slot;
        else if ((length & (length - 1)) == 0)
            length -= slot & (length - 1);
    }
    PUCG_INLINE int room() const { return length - filled; }
    PUCG_INLINE void record(Scalar target, Scalar error) {
        targets.set(filled, target);
        errors.set(filled, error);
    }
    // Lanes past the outputs that were made hold values of no meaning, which later ones overwrite.
    PUCG_INLINE void record(Pack target, Pack error) {
        targets.store(filled, target);
        errors.store(filled, error);
    }
    PUCG_INLINE Block<Sample> close(const Lines<Sample>& lines, std::int64_t clock) {
        return {lines, clock, std::exchange(filled, 0), u, targets, errors};
    }

    const int size;
    Array<Sample> taps, u, targets, errors;
    std::unique_ptr<Learner<Sample>> learner;
    int length = 1, filled = 0;

private:
    std::optional<Transform<Real>> transform_;
    Method method_ = Method::exact_cg;
    bool by_fft_ = false;
};

// Turns what is not finite to zero.
template <class Sample>
PUCG_INLINE typename Simd<Sample>::Pack scrubbed(typename Simd<Sample>::Pack value) {
    return value.where(value.power() < Simd<Sample>::infinity);
}
template <class Sample>
PUCG_INLINE typename Simd<Sample>::Scalar scrubbed(typename Simd<Sample>::Scalar value) {
    return value.where(value.power() < Simd<Sample>::infinity);
}

} // namespace
} // namespace pucg
