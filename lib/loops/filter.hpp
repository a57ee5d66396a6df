// The adaptive filter's loop: screen, filter, proof, guard and learner.
#pragma once

#include "adapt/adapter.hpp"
#include "adapt/convolver.hpp"
#include "adapt/guard.hpp"
#include "adapt/learners/long_cg.hpp"
#include "adapt/proof.hpp"
#include "adapt/screen.hpp"
#include "kernel.hpp"

namespace pucg {
namespace {

template <class Sample>
class FilterLoop final : public Engine<Sample> {
    PUCG_TYPES(Sample);

public:
    FilterLoop(const Layout& layout, const Algorithm& algorithm)
        : layout_(layout), lines_(layout, most_outputs(layout) * (can_be_long(layout) ? 2 : 1)),
          adapter_(lines_, most_outputs(layout)), screen_(layout.forward_taps / layout.sps + 1),
          guard_(lines_.taps), proof_(lines_.taps), desired_(FRAME) {
        configure(algorithm);
    }

    bool run(const Job<Sample>& job) override {
        [[maybe_unused]] const FlushDenormals flush;
        check_desired(job.count, job.target, job.desired);
        const bool learning = job.adapt && job.target == Target::known;
        if (job.count && learning != now_.learning)
            adapter_.filled = 0, now_.learning = learning;
        bool eventful = false;
        std::size_t at = 0;
        events_ = 0;
        while (at < job.count && !(events_ && job.stop_at_event)) {
            const std::size_t end = std::min<std::size_t>(job.count, at + FRAME - slot());
            stage(job, at, int(end - at));
            do
                at += make_outputs(job, at, int(end - at));
            while (at < end && !events_);
            eventful |= events_ != 0;
            if (job.events)
                job.events[at - 1] |= events_;
        }
        made_ = at;
        return eventful;
    }

    Status status() const override {
        Status status;
        status.made = made_, status.events = events_;
        return status;
    }

    void read_taps(Sample* taps) const override {
        const bool broken = layout_.guard && !std::isfinite(adapter_.taps.energy(lines_.taps));
        for (int i = 0; i < lines_.taps && lines_.forward.inputs == 1; i += lanes)
            S::write(taps + i, broken ? Pack{} : adapter_.taps.load(i).scaled(proof_.share()),
                     lines_.taps - i);
        for (int i = 0; i < lines_.taps && lines_.forward.inputs > 1; ++i)
            taps[lines_.shown_at(i)] =
                S::to_sample(broken ? Scalar{} : adapter_.taps[i].scaled(proof_.share()));
    }

    void write_taps(const Sample* taps, double weight) override {
        for (int i = 0; i < lines_.taps; ++i)
            adapter_.taps.set(i, S::from_sample(taps[lines_.shown_at(i)]));
        adapter_.restart(weight);
        guard_.reset();
        proof_.trust();
        proof_.credit(adapter_.taps.energy(lines_.taps) > 0);
    }

    void configure(const Algorithm& algorithm) override {
        validate(algorithm, layout_);
        const bool by_fft = runs_by_fft(algorithm, layout_);
        if (!adapter_.learner || algorithm.method != method_ || by_fft != bool(convolver_)) {
            auto convolver = by_fft ? std::make_unique<Convolver<Sample>>(lines_.forward) : nullptr;
            auto learner = by_fft ? std::make_unique<LongCg<Sample>>(lines_, convolver->transform)
                                  : adapter_.make_learner(algorithm.method, lines_);
            adapter_.taps.assign(adapter_.taps, proof_.share(), lines_.taps);
            proof_.trust();
            proof_.credit(adapter_.taps.energy(lines_.taps) > 0);
            adapter_.replace(std::move(learner));
            convolver_ = std::move(convolver);
        }
        method_ = algorithm.method;
        proving_ = layout_.guard && method_ == Method::exact_cg;
        wary_ = method_ == Method::exact_cg && algorithm.forgetting == 0;
        adapter_.learner->configure(algorithm, true);
        adapter_.filled = 0;
    }

    void reset(double) override {
        lines_.clear();
        adapter_.taps.clear();
        adapter_.restart(0);
        screen_.reset();
        guard_.reset();
        proof_.reset();
        now_ = {};
    }

    std::string save() override {
        Archive archive;
        visit(archive);
        return std::move(archive.saved);
    }
    void load(const std::string& state) override {
        Archive archive(state);
        visit(archive);
        if (convolver_)
            convolver_->take_taps(adapter_.taps);
    }

private:
    static int most_outputs(const Layout& layout) {
        const int stored = longest_block(std::min(max_taps, layout.forward_taps * layout.inputs));
        return std::max(stored, can_be_long(layout) ? power_of_two_from(layout.forward_taps) : 0);
    }
    void visit(Archive& archive) {
        archive(now_, lines_, adapter_, screen_, guard_, proof_, desired_);
        if (convolver_)
            archive(*convolver_);
    }
    int slot() const { return int(now_.clock & (FRAME - 1)); }

    void stage(const Job<Sample>& job, std::size_t at, int outputs) {
        Line<Sample>& line = lines_.forward;
        const auto read = [&](int signal, const Sample* from, int i, int sps) PUCG_LAMBDA {
            const Pack values = S::read(from + i, outputs * sps - i);
            return layout_.guard
                       ? screen_.check(signal, values, slot() * sps + i, outputs * sps - i, sps)
                       : values;
        };
        line.make_room(outputs);
        for (int input = 0; input < line.inputs; ++input) {
            const Sample* from = job.input + input * job.pitch + at * line.sps;
            line.stage(input, outputs,
                       [&](int i) PUCG_LAMBDA { return read(input, from, i, line.sps); });
        }
        for (int i = 0; i < outputs; i += lanes)
            desired_.store(slot() + i, job.target == Target::known
                                           ? read(line.inputs, job.desired + at, i, 1)
                                           : Pack{});
    }

    // Up to a vector of outputs, and whatever is due after them.
    PUCG_INLINE int make_outputs(const Job<Sample>& job, std::size_t at, int most) {
        if (adapter_.filled == 0)
            open_block();
        int count = 1;
        if (adapter_.length >= 4) {
            count = std::min(
                {lanes, most, adapter_.room(), GROUP - slot() % GROUP, screen_.room(slot())});
            if (convolver_)
                count = std::min(count, convolver_->room());
            Line<Sample>& line = lines_.forward;
            line.advance(count);
            deliver(job, at, count,
                    convolver_         ? convolver_->filter(line, count)
                    : line.stride == 1 ? line.convolve(adapter_.taps, count - 1)
                                       : line.filter(adapter_.taps, count - 1));
        } else {
            deliver(job, at, lines_.step(adapter_.u, adapter_.taps));
        }
        for (int k = 0; job.taps && k < count; ++k)
            read_taps(job.taps + (at + k) * lines_.taps);
        now_.clock += count;
        adapter_.filled += count;

        events_ = screen_.pass(now_.clock);
        if (events_ && now_.learning)
            adapter_.filled = 0;
        if (slot() % GROUP == 0 && proving_ && now_.learning &&
            screen_.clean_since(now_.clock - GROUP) && proof_.end_group())
            act(guard_.start_again(Action::restart));
        if (adapter_.filled == adapter_.length)
            close_block();
        if (slot() == 0 && layout_.guard)
            end_frame();
        events_ |= std::exchange(guard_.events, 0);
        return count;
    }

    PUCG_INLINE void open_block() {
        int wanted =
            now_.learning ? std::max(1, adapter_.learner->block_length()) : resting_length();
        // A surge may be the first word, so blocks start short again after bad samples.
        if (wanted > FRAME && now_.learning && !screen_.clean_since(now_.clock - wanted))
            wanted = std::min(wanted, std::max(FRAME, resting_length() / 8));
        adapter_.open(wanted, convolver_ ? 0 : slot() % GROUP);
        if (convolver_)
            convolver_->open(lines_.forward, adapter_.taps, wanted);
    }
    int resting_length() const {
        return convolver_ ? power_of_two_from(layout_.forward_taps) : FRAME;
    }

    PUCG_INLINE void deliver(const Job<Sample>& job, std::size_t at, int count, Pack estimates) {
        const Pack targets = desired_.load(slot());
        adapter_.record(targets, targets - estimates);
        if (proving_) {
            const Pack vetted = proof_.vet(slot() % GROUP, targets, estimates);
            estimates = now_.learning ? vetted : estimates.scaled(proof_.share());
        }
        const auto finite = [&](Pack value) PUCG_LAMBDA {
            return layout_.guard ? scrubbed<Sample>(value) : value;
        };
        S::write(job.output + at, finite(estimates), count);
        if (job.error) {
            const Pack given =
                job.target == Target::known ? S::read(job.desired + at, count) : estimates;
            S::write(job.error + at, finite(given - estimates), count);
        }
    }
    PUCG_INLINE void deliver(const Job<Sample>& job, std::size_t at, Scalar estimate) {
        if (proving_)
            return deliver(job, at, 1, S::splat(estimate));
        const Scalar target = desired_[slot()];
        adapter_.record(target, target - estimate);
        const auto finite = [&](Scalar value) PUCG_LAMBDA {
            return S::to_sample(layout_.guard ? scrubbed<Sample>(value) : value);
        };
        job.output[at] = finite(estimate);
        if (job.error)
            job.error[at] = finite(S::from_sample(job.desired[at]) - estimate);
    }

    PUCG_INLINE void close_block() {
        const Block<Sample> block = adapter_.close(lines_, now_.clock);
        if (!now_.learning || !screen_.clean_since(now_.clock - block.count))
            return;
        const Action action =
            layout_.guard ? guard_.judge(block, *adapter_.learner, wary_) : Action::learn;
        if (action == Action::learn)
            adapter_.learner->learn(block, adapter_.taps);
        else if (action != Action::skip)
            act(action);
    }

    PUCG_RARE void act(Action action) {
        if (action == Action::recover || !std::isfinite(adapter_.taps.energy(lines_.taps)))
            adapter_.taps.clear();
        adapter_.restart(action == Action::anchor ? ANCHOR * lines_.taps : 0);
    }

    void end_frame() {
        const int inputs = lines_.forward.inputs;
        if (screen_.has_outliers())
            inspect_frame();
        Real level = 0;
        for (int input = 0; input < inputs; ++input)
            level += screen_.follow(input, lines_.forward.moments(input).power);
        screen_.follow(inputs, desired_.energy(FRAME) / FRAME);
        screen_.end_frame(now_.clock);
        if (proving_ && now_.learning && proof_.outgrown(level)) {
            guard_.reset();
            act(Action::recover);
        }
    }
    PUCG_RARE void inspect_frame() {
        const int inputs = lines_.forward.inputs;
        const View<Sample> x = lines_.forward.arrived();
        for (int input = 0; input < inputs; ++input)
            screen_.inspect(input, [&](int k) { return x[k * inputs + input].power(); });
        screen_.inspect(inputs, [&](int k) { return desired_[k].power(); });
    }

    const Layout layout_;
    Lines<Sample> lines_;
    std::unique_ptr<Convolver<Sample>> convolver_;
    Adapter<Sample> adapter_;
    Screen<Sample> screen_;
    Guard<Sample> guard_;
    Proof<Sample> proof_;
    Array<Sample> desired_;
    Method method_ = Method::exact_cg;
    bool proving_ = false, wary_ = false;
    std::size_t made_ = 0;
    std::uint8_t events_ = 0;
    struct {
        std::int64_t clock = 0;
        bool learning = false;
    } now_;
};

} // namespace
} // namespace pucg
