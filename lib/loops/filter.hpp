// The adaptive filter's loop. reference/filter.py explains it.
#pragma once

#include "adapt/candidates.hpp"
#include "adapt/delay.hpp"
#include "adapt/disturbance.hpp"
#include "adapt/drift.hpp"
#include "adapt/guard.hpp"
#include "adapt/offset_search.hpp"
#include "adapt/screen.hpp"
#include "kernel.hpp"

namespace pucg {
namespace {

template <class Sample>
class FilterLoop final : public Engine<Sample> {
    PUCG_TYPES(Sample);

public:
    FilterLoop(const Layout& layout, const Algorithm& algorithm)
        : layout_(layout), span_(power_of_two_from(layout.forward_taps)),
          lines_(layout, std::max(2 * FRAME, most_outputs() * (can_be_long(layout) ? 2 : 1))),
          screen_(layout.forward_taps / layout.sps + 1), guard_(lines_.taps),
          disturbance_(layout.forward_taps), drift_(lines_.taps),
          delay_(layout_.pulse, layout.inputs), search_(lines_.taps), desired_(FRAME),
          targets_(FRAME), padded_(FRAME + most_lanes), estimates_(padded_ + most_lanes),
          rotors_(FRAME) {
        configure(algorithm);
    }

    bool run(const Job<Sample>& job) override {
        [[maybe_unused]] const FlushDenormals flush;
        check_desired(job.count, job.target, job.desired);
        const bool learning = job.adapt && job.target == Target::known;
        if (job.count && learning != now_.learning)
            drop_blocks(), now_.learning = learning, now_.learning_from = now_.clock;
        bool eventful = false;
        std::size_t at = 0;
        events_ = 0;
        while (at < job.count && !(events_ && job.stop_at_event)) {
            const std::size_t end = std::min<std::size_t>(job.count, at + FRAME - slot());
            stage(job, at, int(end - at));
            do
                at += exact_ ? cancel(job, at, int(end - at)) : step(job, at, int(end - at));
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
        status.frequency = drift_.carrier.rate / (two_pi * FRAME);
        status.step = 1 - drift_.clock.rate / FRAME;
        status.position =
            double(now_.clock) - drift_.clock.value - drift_.clock.rate * slot() / FRAME;
        status.resampling = drift_.clock.awake;
        return status;
    }

    void read_taps(Sample* taps) const override {
        const bool broken = layout_.guard && !std::isfinite(path().taps.energy(lines_.taps));
        for (int i = 0; i < lines_.taps; i += lanes) {
            const Pack some = broken         ? Pack{}
                              : now_.turning ? taps_in_use(i) * rotor()
                                             : taps_in_use(i);
            if (lines_.forward.inputs == 1)
                S::write(taps + i, some, lines_.taps - i);
            else
                for (int k = 0; k < std::min(lanes, lines_.taps - i); ++k)
                    taps[lines_.shown_at(i + k)] = S::to_sample({some.re[k], some.im[k]});
        }
    }

    void write_taps(const Sample* taps, double weight) override {
        for (int i = 0; i < lines_.taps; ++i)
            path().taps.set(i, S::from_sample(taps[lines_.shown_at(i)]) * rotor().conj());
        path().restart(weight);
        guard_.reset();
        paths_.trust(path().taps.energy(lines_.taps) > 0);
    }

    void configure(const Algorithm& algorithm) override {
        validate(algorithm, layout_);
        const bool by_fft = runs_by_fft(algorithm, layout_);
        if (!paths_.current || algorithm.method != method_ || by_fft != by_fft_)
            replace_paths(algorithm.method, by_fft);
        exact_ = method_ == Method::exact_cg;
        robust_ = exact_ && algorithm.forgetting == 0;
        if (!robust_)
            paths_.stop_trials();
        for (auto* each : {paths_.current.get(), paths_.fresh.get(), paths_.former.get()})
            if (each)
                each->learner->configure(algorithm, true);
        drop_blocks();
    }

    void reset(double) override {
        lines_.clear();
        path().taps.clear();
        path().restart(0);
        paths_.trust(false);
        screen_.reset();
        guard_.clear();
        disturbance_.reset();
        drift_ = Drift(lines_.taps);
        delay_.reset();
        search_.reset();
        now_ = State();
    }

    std::string save() override {
        Archive archive;
        visit(archive);
        return std::move(archive.saved);
    }
    void load(const std::string& state) override {
        Archive archive(state);
        visit(archive);
    }

private:
    int most_outputs() const {
        const int stored = longest_block(std::min(max_taps, layout_.forward_taps * layout_.inputs));
        return std::max(stored, can_be_long(layout_) ? span_ : 0);
    }
    void visit(Archive& archive) {
        archive(now_, lines_, paths_, screen_, guard_, disturbance_, drift_, delay_, search_);
        archive(desired_, targets_, padded_, rotors_);
    }
    int slot() const { return int(now_.clock & (FRAME - 1)); }
    Path<Sample>& path() const { return *paths_.current; }
    void drop_blocks() {
        paths_.for_each([](Path<Sample>& each) { each.filled = 0; });
    }
    bool turning() const { return S::complex && now_.turning; }
    Scalar rotor() const { return turning() ? rotors_[slot()] : Scalar{1}; }
    Real share() const { return layout_.guard ? paths_.share() : 1; }
    PUCG_INLINE Pack taps_in_use(int i) const {
        Pack taps = path().taps.load(i);
        if (paths_.fresh_share() > 0)
            taps = taps + (paths_.fresh->taps.load(i) - taps).scaled(paths_.fresh_share());
        return taps.scaled(share());
    }

    // The new learner starts from the taps in use.
    void replace_paths(Method method, bool by_fft) {
        if (by_fft && !transform_)
            transform_.emplace(Signal<Sample>::bins_of(2 * span_));
        const auto make = [&](bool wanted) {
            return wanted ? std::make_unique<Path<Sample>>(lines_, most_outputs(), method,
                                                           by_fft ? &*transform_ : nullptr)
                          : nullptr;
        };
        auto current = make(true), fresh = make(method == Method::exact_cg),
             former = make(method == Method::exact_cg);
        for (int i = 0; i < lines_.taps && paths_.current; i += lanes)
            current->taps.store(i, taps_in_use(i) * rotor());
        const bool given = current->taps.energy(lines_.taps) > 0;
        current->restart(given ? ANCHOR * lines_.taps : 0);
        paths_.current = std::move(current), paths_.fresh = std::move(fresh);
        paths_.former = std::move(former);
        paths_.trust(given);
        disturbance_.reset();
        // Only the default algorithm follows drift. The delay that it has reached stays.
        drift_.carrier = Drift(lines_.taps).carrier, now_.turning = false;
        drift_.clock.sleep();
        delay_.set(drift_.clock.value, 0);
        method_ = method, by_fft_ = by_fft, now_.learning_from = now_.clock;
    }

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
            line.stage(input, outputs, [&](int i) PUCG_LAMBDA {
                const Pack x = read(input, from, i, line.sps);
                return delay_.running()
                           ? delay_.pass(input, slot() + i, x, std::min(lanes, outputs - i))
                           : x;
            });
        }
        for (int i = 0; i < outputs; i += lanes) {
            const Pack desired =
                job.target == Target::known ? read(line.inputs, job.desired + at, i, 1) : Pack{};
            desired_.store(slot() + i, desired);
            const Pack target = desired - disturbance_.steady(now_.clock).load(i);
            targets_.store(slot() + i,
                           turning() ? target * rotors_.load(slot() + i).conj() : target);
        }
    }

    // The default algorithm: up to a vector of outputs, and whatever is due after them.
    PUCG_INLINE int cancel(const Job<Sample>& job, std::size_t at, int most) {
        const int here = slot();
        int count = std::min({lanes, most, GROUP - here % GROUP, screen_.room(here)});
        paths_.for_each([&](Path<Sample>& each) PUCG_LAMBDA {
            if (each.filled == 0)
                open_block(each);
            count = std::min(count, each.room());
        });
        lines_.forward.advance(count);
        Pack estimates = path().filter(lines_, count, targets_.load(here));
        if (paths_.contested())
            estimates = paths_.filter_others(lines_, here, count, targets_.load(here), estimates);
        estimates_.store(here, estimates);
        estimates = (turning() ? estimates * rotors_.load(here) : estimates).scaled(share());
        if (layout_.guard && now_.learning && (exact_ || guard_.doubts()))
            estimates = now_.limiter.limited(desired_.load(here), estimates);
        deliver(job, at, count, estimates);
        return move_on(job, at, count);
    }

    // The other algorithms, which learn at every sample.
    PUCG_INLINE int step(const Job<Sample>& job, std::size_t at, int most) {
        if (!now_.learning)
            return cancel(job, at, most);
        Path<Sample>& only = path();
        const Scalar target = desired_[slot()];
        Scalar estimate = lines_.step(only.u, only.taps);
        only.record(target, target - estimate);
        only.length = only.filled = 1;
        if (guard_.doubts()) {
            const Pack limited = now_.limiter.limited(S::splat(target), S::splat(estimate));
            estimate = {limited.re[0], limited.im[0]};
        }
        const auto finite = [&](Scalar value) PUCG_LAMBDA {
            return S::to_sample(layout_.guard ? scrubbed<Sample>(value) : value);
        };
        job.output[at] = finite(estimate);
        if (job.error)
            job.error[at] = finite(S::from_sample(job.desired[at]) - estimate);
        if (job.taps)
            read_taps(job.taps + at * lines_.taps);
        events_ = screen_.pass(++now_.clock);
        if (events_)
            guard_.doubt();
        close_block(only);
        if (slot() % GROUP == 0)
            now_.limiter.end_group(desired_ + ((slot() - GROUP) & (FRAME - 1)));
        if (slot() == 0)
            end_frame();
        events_ |= std::exchange(guard_.events, 0);
        return 1;
    }

    PUCG_INLINE int move_on(const Job<Sample>& job, std::size_t at, int count) {
        for (int k = 0; job.taps && k < count; ++k)
            read_taps(job.taps + (at + k) * lines_.taps);
        now_.clock += count;
        events_ = screen_.pass(now_.clock);
        if (events_ && now_.learning)
            drop_blocks();
        paths_.for_each([&](Path<Sample>& each) PUCG_LAMBDA {
            if (each.filled == each.length)
                close_block(each);
        });
        if (slot() % GROUP == 0 && exact_ && clean_for(GROUP))
            end_group();
        if (slot() == 0)
            end_frame();
        events_ |= std::exchange(guard_.events, 0);
        return count;
    }
    bool clean_for(int outputs) const {
        return now_.learning && now_.clock - outputs >= now_.learning_from &&
               screen_.clean_since(now_.clock - outputs);
    }
    bool learns(const Path<Sample>& each) const {
        return now_.learning && &each != paths_.former.get();
    }

    PUCG_OUTLINE void open_block(Path<Sample>& each) {
        const int resting = by_fft_ ? span_ : FRAME;
        int wanted = learns(each) ? std::max(1, each.learner->block_length()) : resting;
        // A surge may be the onset of x, so blocks start short again after bad samples.
        if (wanted > FRAME && now_.learning && !screen_.clean_since(now_.clock - wanted))
            wanted = std::min(wanted, std::max(FRAME, resting / 8));
        each.open(lines_.forward, wanted, slot());
    }

    PUCG_INLINE void deliver(const Job<Sample>& job, std::size_t at, int count, Pack estimates) {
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

    PUCG_INLINE void close_block(Path<Sample>& each) {
        Block<Sample> block = each.close(lines_, now_.clock);
        block.least_energy = FADED * guard_.level() * layout_.forward_taps / layout_.sps;
        if (!learns(each) || !screen_.clean_since(now_.clock - block.count))
            return;
        const Action action = layout_.guard && &each == &path()
                                  ? guard_.judge(block, *each.learner, robust_)
                                  : Action::learn;
        if (action == Action::learn)
            each.learner->learn(block, each.taps);
        else if (action != Action::skip)
            act(action);
    }

    PUCG_RARE void act(Action action) {
        if (action == Action::recover || !std::isfinite(path().taps.energy(lines_.taps)))
            path().taps.clear();
        path().restart(action == Action::anchor ? ANCHOR * lines_.taps : 0);
    }

    PUCG_INLINE void end_group() {
        const int first = (slot() - GROUP) & (FRAME - 1);
        now_.limiter.end_group(desired_ + first);
        if (paths_.end_group(targets_, estimates_, first, robust_) && layout_.guard) {
            const Action action = guard_.start_again(Action::restart);
            if (!robust_)
                act(action);
        }
    }

    void end_frame() {
        if (layout_.guard || exact_)
            follow_levels();
        if (exact_)
            follow_disturbance();
        if (exact_ && layout_.steer_clock && layout_.sps == 1)
            follow_drift();
        if (drift_.clock.awake || delay_.running())
            move_delay();
    }
    PUCG_INLINE void follow_levels() {
        const int inputs = lines_.forward.inputs;
        if (screen_.has_outliers())
            inspect_frame();
        Real level = 0;
        for (int input = 0; input < inputs; ++input) {
            const auto moments = lines_.forward.moments(input);
            const Real own = screen_.follow(input, moments.power);
            disturbance_.see_input(input, moments.mean, own);
            level += own;
        }
        screen_.follow(inputs, desired_.energy(FRAME) / FRAME);
        screen_.end_frame(now_.clock);
        if (exact_ && layout_.guard && now_.learning && paths_.outgrown(level)) {
            guard_.reset();
            act(Action::recover);
        }
    }
    void follow_disturbance() {
        const View<Sample> residuals = disturbance_.residuals(now_.clock - FRAME),
                           estimates = disturbance_.estimates(now_.clock - FRAME);
        for (int i = 0; i < FRAME; i += lanes) {
            const Pack y = estimates_.load(i), e = targets_.load(i) - y;
            estimates.store(i, turning() ? y * rotors_.load(i) : y);
            residuals.store(i, turning() ? e * rotors_.load(i) : e);
        }
        const bool found = now_.clock % TONE_INTERVAL == 0 &&
                           disturbance_.end_interval(now_.clock, clean_for(TONE_INTERVAL));
        // Taps that have never reduced the error were mostly fitted to that tone.
        if (found && robust_ && !paths_.earned())
            act(Action::recover);
    }
    PUCG_INLINE void follow_drift() {
        const bool learning = clean_for(FRAME);
        // A narrowband error keeps its sign from window to window, whatever the clock does.
        if (disturbance_.narrowband())
            drift_.clock.abstain();
        if (learning)
            drift_.update(targets_, estimates_);
        // The statistics so far are of a path that slid through the filter.
        if (drift_.clock.just_locked() &&
            std::abs(drift_.clock.rate) * lines_.taps > SMEAR * FRAME) {
            act(Action::restart);
            paths_.trust(true);
        }
        if constexpr (S::complex) {
            if (!learning || paths_.cancelling())
                search_.rest();
            else if (const auto rate = search_.see(lines_, desired_, drift_.carrier.rate))
                take_up_carrier(*rate);
            if ((now_.turning |= drift_.carrier.awake))
                fill_rotors<Real>(rotors_, drift_.carrier.value += drift_.carrier.rate,
                                  drift_.carrier.rate / FRAME, FRAME);
        }
    }
    PUCG_RARE void take_up_carrier(double rate) {
        drift_.carrier.rate = rate;
        drift_.carrier.wake();
        if (robust_)
            paths_.try_afresh(false);
        else
            act(Action::recover);
    }
    PUCG_OUTLINE void move_delay() {
        DriftLoop& clock = drift_.clock;
        if (delay_.running())
            delay_.end_frame();
        else
            delay_.start(lines_.forward);
        clock.rate = std::clamp(clock.rate, -FRAME * MOST_CLOCK_ERROR, FRAME * MOST_CLOCK_ERROR);
        clock.value += clock.rate;
        // The interpolator needs a delay, which the empty taps before the path share with it.
        if (clock.awake && clock.value < delay_.reach + 1 &&
            (now_.clock % (4 * FRAME) == 0 || clock.value < 1)) {
            const int by =
                int(std::min<double>(delay_.reach, (path().onset(lines_) - clock.value + 1) / 2));
            if (by > 0) {
                lines_.forward.rewind(by);
                paths_.for_each([&](Path<Sample>& each) { each.shift(lines_, by); });
                clock.shift(by);
            }
        }
        const double end = clock.value + clock.rate;
        if (std::min(clock.value, end) < 0 || end > MOST_DELAY) {
            clock.value = std::clamp(std::round(clock.value), 0.0, double(MOST_DELAY));
            clock.sleep();
            guard_.events |= event::unlock;
        }
        screen_.lengthen(int(clock.value) + delay_.reach);
        delay_.set(clock.value, clock.rate);
    }
    PUCG_RARE void inspect_frame() {
        const int inputs = lines_.forward.inputs;
        const View<Sample> x = lines_.forward.arrived();
        for (int input = 0; input < inputs; ++input)
            screen_.inspect(input, [&](int k) { return x[k * inputs + input].power(); });
        screen_.inspect(inputs, [&](int k) { return desired_[k].power(); });
    }

    const Layout layout_;
    const int span_;
    Lines<Sample> lines_;
    std::optional<Transform<Real>> transform_;
    Candidates<Sample> paths_;
    Screen<Sample> screen_;
    Guard<Sample> guard_;
    Disturbance<Sample> disturbance_;
    Drift drift_;
    Delay<Sample> delay_;
    OffsetSearch<Sample> search_;
    // Of this frame: d; what x may explain of it, and y, both with the carrier off; the carrier.
    Array<Sample> desired_, targets_, padded_;
    const View<Sample> estimates_;
    Array<Sample> rotors_;
    Method method_ = Method::exact_cg;
    bool by_fft_ = false, exact_ = false, robust_ = false;
    std::size_t made_ = 0;
    std::uint8_t events_ = 0;
    struct State {
        bool turning = false;
        std::int64_t clock = 0, learning_from = 0;
        Limiter<Sample> limiter;
        bool learning = false;
    } now_;
};

} // namespace
} // namespace pucg
