// The engine: filters, decides, and hands each finished block to the guard and the algorithm.
// Blocks and carrier groups are counted from reset, never from the start of a buffer, so the
// result does not depend on how the input is cut.
#pragma once

#include "adapt/cg.hpp"
#include "adapt/eds.hpp"
#include "adapt/exact_cg.hpp"
#include "adapt/guard.hpp"
#include "adapt/nlms.hpp"
#include "adapt/rls.hpp"
#include "kernel.hpp"
#include "sync/tracker.hpp"

#include <stdexcept>

namespace pucg {
namespace {

template <class Sample>
class Stream final : public Engine<Sample> {
    PUCG_TYPES(Sample);

public:
    Stream(const Layout& layout, const Algorithm& algorithm)
        : guarded_(layout.guard), lines_(layout), size_(lines_.taps), slicer_(layout),
          tracker_(slicer_), guard_(lines_), taps_(size_), u_(size_),
          targets_(longest_block(size_)), errors_(longest_block(size_)) {
        configure(algorithm);
        reset(1);
    }

    bool run(const Job<Sample>& job) override {
        if (job.count && job.target == Target::known && !job.desired)
            throw std::invalid_argument("Target::known needs the desired signal");
        [[maybe_unused]] const FlushDenormals flush;
        const bool learning = job.adapt && job.target != Target::none;
        if (job.count && learning != learning_) {
            drop_block();
            learning_ = learning;
        }
        eventful_ = false;
        for (std::size_t start = 0; start < job.count; start += chunk_length)
            run_chunk(job, start, std::min(job.count, start + chunk_length));
        if (learning_)
            tap_rotor_ = tracker_.rotors()[slot()];
        return eventful_;
    }

    void read_taps(Sample* taps) const override { export_taps(taps, tap_rotor_); }

    void write_taps(const Sample* taps, double weight) override {
        for (int i = 0; i < size_; ++i) {
            const Scalar tap = S::from_sample(taps[i]);
            taps_.set(i,
                      i < lines_.forward.taps ? tap * tap_rotor_ : tap.scaled(1 / feedback_gain_));
        }
        drop_block();
        learner_->restart(weight);
        guard_.adopt(taps_);
    }

    void configure(const Algorithm& algorithm) override {
        validate(algorithm, size_);
        if (!learner_ || learner_->method() != algorithm.method) {
            learner_ = make_learner(algorithm.method);
            learner_->restart(taps_.energy(size_) > 0 ? anchor_per_tap * size_ : 0);
        }
        learner_->configure(algorithm);
        drop_block();
    }

    void reset(double feedback_gain) override {
        lines_.forward.clear();
        lines_.feedback.clear();
        taps_.clear();
        tracker_.reset();
        guard_.reset(taps_);
        learner_->restart(0);
        feedback_gain_ = Real(feedback_gain);
        tap_rotor_ = {1};
        clock_ = filled_ = 0;
    }

    void steer_carrier(double phase, double frequency) override {
        tracker_.steer(phase, frequency, slot());
    }
    Status status() const override { return tracker_.status(); }

private:
    std::unique_ptr<Learner<Sample>> make_learner(Method method) const {
        switch (method) {
        case Method::cg:
            return std::make_unique<Cg<Sample>>(size_);
        case Method::rls:
            return std::make_unique<Rls<Sample>>(size_);
        case Method::eds:
            return std::make_unique<Eds<Sample>>(size_);
        case Method::nlms:
            return std::make_unique<Nlms<Sample>>(size_);
        default:
            return std::make_unique<ExactCg<Sample>>(lines_);
        }
    }

    int slot() const { return static_cast<int>(clock_ & (group_length - 1)); }

    void run_chunk(const Job<Sample> job, std::size_t start, std::size_t end) {
        const int outputs = static_cast<int>(end - start);
        lines_.forward.stage(job.input + start * lines_.forward.stride, outputs, guarded_);
        lines_.feedback.make_room(lines_.feedback.taps ? outputs : 0);
        const bool vectorisable = lines_.feedback.taps == 0 && job.target != Target::modulus;
        for (std::size_t at = start; at < end;) {
            if (filled_ == 0)
                open_block();
            int count = 1;
            if (vectorisable && length_ >= 4) {
                count = std::min(
                    {lanes, length_ - filled_, group_length - slot(), static_cast<int>(end - at)});
                filter_many(job, at, count);
            } else {
                filter_one(job, at);
            }
            for (int k = 0; job.taps && k < count; ++k)
                export_taps(job.taps + (at + k) * size_,
                            learning_ ? tracker_.rotors()[slot() + k] : tap_rotor_);
            at += count;
            clock_ += count;
            filled_ += count;
            std::uint8_t events = 0;
            if (slot() == 0 && !slicer_.empty())
                events |= tracker_.end_group(job.target, job.track_carrier);
            if (filled_ == length_)
                events |= close_block(job.target != Target::known);
            if (events) {
                eventful_ = true;
                if (job.events)
                    job.events[at - 1] |= events;
            }
        }
        if (guarded_) {
            scrub(job.output + start, outputs);
            if (job.error)
                scrub(job.error + start, outputs);
        }
    }

    PUCG_INLINE void open_block() {
        length_ = 1;
        if (learning_ && learner_->method() != Method::exact_cg)
            return;
        length_ = learning_ ? learner_->block_length() : longest_block(0);
        // End on a group boundary where the length allows, or every vector would be split.
        if (length_ % group_length == 0)
            length_ -= slot();
        else if ((length_ & (length_ - 1)) == 0)
            length_ -= slot() & (length_ - 1);
    }

    // The feedback line moves on only now, so that learning still sees this output's regressor.
    PUCG_INLINE void filter_one(const Job<Sample>& job, std::size_t at) {
        lines_.forward.advance(1);
        if (lines_.feedback.taps)
            lines_.feedback.push(clock_ ? last_target_.scaled(feedback_gain_) : Scalar{});
        const Scalar raw = lines_.gather_and_filter(u_, taps_);
        const bool rotate = S::complex && !slicer_.empty();
        const Scalar rotor = tracker_.rotors()[slot()];
        const Scalar symbol = rotate ? raw * rotor.conj() : raw;
        const Scalar target = job.target == Target::known      ? S::from_sample(job.desired[at])
                              : job.target == Target::decision ? slicer_(symbol)
                              : job.target == Target::modulus  ? slicer_.towards_circle(symbol)
                                                               : symbol;
        // Turning the target instead of the input keeps the shift structure of the regressor.
        const Scalar turned = rotate ? target * rotor : target;
        last_target_ = job.target == Target::none ? Scalar{} : turned;
        targets_.set(filled_, turned);
        errors_.set(filled_, turned - raw);
        tracker_.observe(slot(), symbol, target);
        job.output[at] = S::to_sample(symbol);
        if (job.error)
            job.error[at] = S::to_sample(target - symbol);
    }

    // Lanes past `count` hold values of no meaning, which later outputs overwrite.
    PUCG_INLINE void filter_many(const Job<Sample>& job, std::size_t at, int count) {
        const Pack raw = lines_.forward.filter_ahead(taps_);
        lines_.forward.advance(count);
        const bool rotate = S::complex && !slicer_.empty();
        const Pack rotors = tracker_.rotors().load(slot());
        const Pack symbols = rotate ? raw * rotors.conj() : raw;
        const Pack targets = job.target == Target::known      ? S::read(job.desired + at, count)
                             : job.target == Target::decision ? slicer_(symbols)
                                                              : symbols;
        const Pack turned = rotate ? targets * rotors : targets;
        targets_.store(filled_, turned);
        errors_.store(filled_, turned - raw);
        tracker_.observe(slot(), symbols, targets);
        S::write(job.output + at, symbols, count);
        if (job.error)
            S::write(job.error + at, targets - symbols, count);
    }

    void drop_block() {
        if (filled_)
            guard_.pass(filled_, lines_.forward.arrived_energy(filled_));
        filled_ = 0;
    }

    PUCG_INLINE std::uint8_t close_block(bool on_decisions) {
        if (!learning_) {
            drop_block();
            return 0;
        }
        const int count = std::exchange(filled_, 0);
        const Block<Sample> block{lines_, clock_, count, u_, targets_, errors_};
        Action action = Action::learn;
        if (guarded_) {
            const auto energy = [count](View<Sample> values) PUCG_LAMBDA {
                return count == 1 ? values[0].power() : values.energy(count);
            };
            action = guard_.judge(
                block, {lines_.forward.arrived_energy(count), energy(targets_), energy(errors_)},
                on_decisions, taps_);
        }
        if (action == Action::learn)
            learner_->learn(block, taps_);
        else if (action != Action::skip)
            start_again(action, on_decisions);
        return guard_.take_events();
    }

    void start_again(Action action, bool on_decisions) {
        if (on_decisions) {
            // Decisions cannot train zero taps, so go back to the last good ones.
            const Real correction = guard_.level_correction();
            taps_.assign(guard_.good_taps(), correction, size_);
            feedback_gain_ /= correction;
            lines_.feedback.scale(1 / correction);
        } else if (action == Action::recover || !std::isfinite(taps_.energy(size_))) {
            taps_.clear();
        }
        learner_->restart(on_decisions ? anchor_per_tap * size_ : 0);
        guard_.keep(taps_);
    }

    void export_taps(Sample* to, Scalar rotor) const {
        const bool broken = guarded_ && !std::isfinite(taps_.energy(size_));
        const View<Sample> taps = broken ? guard_.good_taps() : View<Sample>(taps_);
        const int forward = lines_.forward.taps;
        for (int i = 0; i < size_; i += lanes) {
            const Pack pack = taps.load(i);
            S::write(
                to + i,
                (pack * rotor.conj()).where(S::first(forward - i), pack.scaled(feedback_gain_)),
                std::min(lanes, size_ - i));
        }
    }

    static void scrub(Sample* values, int count) {
        for (int i = 0; i < count; i += lanes) {
            const int some = std::min(lanes, count - i);
            const Pack pack = S::read(values + i, some);
            S::write(values + i, pack.where(pack.power() < S::infinity), some);
        }
    }

    const bool guarded_;
    Lines<Sample> lines_;
    const int size_;
    Slicer<Sample> slicer_;
    Tracker<Sample> tracker_;
    Guard<Sample> guard_;
    std::unique_ptr<Learner<Sample>> learner_;
    Array<Sample> taps_, u_, targets_, errors_;
    Scalar last_target_;
    Scalar tap_rotor_{1}; // the carrier when the taps last adapted; users see taps with it applied
    Real feedback_gain_ = 1;
    std::int64_t clock_ = 0;
    int length_ = 1, filled_ = 0;
    bool learning_ = false, eventful_ = false;
};

} // namespace
} // namespace pucg
