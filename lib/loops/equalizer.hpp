// The equalizer's loop: level, clock, filter, decisions, carrier, lock and learning.
// Everything is counted from the start, never from the start of a buffer, so the result does not
// depend on how the input is cut.
#pragma once

#include "adapt/adapter.hpp"
#include "adapt/channel.hpp"
#include "adapt/screen.hpp"
#include "kernel.hpp"
#include "sync/clock.hpp"
#include "sync/fallback.hpp"
#include "sync/feedback.hpp"
#include "sync/level.hpp"
#include "sync/score.hpp"
#include "sync/timing.hpp"

namespace pucg {
namespace {

template <class Sample>
class EqualizerLoop final : public Engine<Sample> {
    PUCG_TYPES(Sample);

public:
    EqualizerLoop(const Layout& layout, const Algorithm& algorithm)
        : layout_(layout), size_(layout.forward_taps * layout.inputs + layout.feedback_taps),
          lines_(layout, longest_block(size_) + 2 * CHANNEL_SPAN), level_(layout.inputs),
          clock_(layout), interpolator_(layout.pulse),
          screen_(layout.forward_taps / layout.sps + 1), adapter_(lines_, longest_block(size_)),
          slicer_(layout), feedback_(layout.feedback_taps), carrier_(layout.symmetry),
          score_(slicer_, layout), forward_(FRAME), biases_(FRAME), timing_(layout),
          fallback_(size_),
          harmless_(HARMLESS_PHASE * slicer_.cell / slicer_.power / square(two_pi)) {
        if (ChannelTracker<Sample>::suits(layout))
            tracker_ =
                std::make_unique<ChannelTracker<Sample>>(layout, slicer_.power, slicer_.on_a_line);
        configure(algorithm);
        start({});
    }

    bool run(const Job<Sample>& job) override {
        [[maybe_unused]] const FlushDenormals flush;
        check_desired(job.count, job.target, job.desired);
        const Window window =
            job.window
                ? *job.window
                : Window{clock_.sample(), clock_.sample() + std::int64_t(job.count) * layout_.sps};
        bool eventful = false;
        std::size_t at = 0;
        events_ = 0;
        while (at < job.count && !(events_ && job.stop_at_event)) {
            const int outputs = clock_.outputs_in(
                window, int(std::min<std::size_t>(job.count - at, FRAME - slot())));
            if (outputs == 0)
                break;
            begin_stretch(job);
            stage(job, window, outputs);
            int made = 0;
            do
                made += make_outputs(job, at + made, outputs - made);
            while (made < outputs && !events_);
            clock_.advance(made);
            at += made;
            if (slot() == 0)
                end_frame(job);
            eventful |= events_ != 0;
            if (job.events)
                job.events[at - 1] |= events_;
        }
        made_ = at;
        return eventful;
    }

    Status status() const override {
        return {carrier_.state().frequency,
                score_.mse(),
                score_.locked(),
                now_.holding,
                moving(),
                clock_.resampling(),
                clock_.position(),
                clock_.step(),
                made_,
                events_,
                score_.snr(),
                score_.total()};
    }

    void read_taps(Sample* taps) const override { export_taps(taps, tap_rotor()); }

    void write_taps(const Sample* taps, double weight) override {
        for (int i = 0; i < size_; ++i) {
            const Scalar tap = S::from_sample(taps[lines_.shown_at(i)]);
            adapter_.taps.set(
                i, i < lines_.forward.taps ? (tap * tap_rotor()).scaled(1 / gain_of(i)) : tap);
        }
        restart(weight);
        fallback_.forget();
        clock_.forget_place();
        now_.holding = false;
    }

    void configure(const Algorithm& algorithm) override {
        validate(algorithm, layout_);
        may_track_ = tracker_ && algorithm.method == Method::exact_cg && algorithm.forgetting == 0;
        if (tracker_ && !may_track_)
            stop_tracking();
        method_ = algorithm.method;
        adapter_.configure(algorithm, lines_);
    }

    void reset(double level) override {
        Estimate estimate;
        estimate.gains.assign(layout_.inputs, 1 / level);
        start(estimate);
    }

    void start(const Estimate& estimate) override {
        check_estimate(estimate, layout_);
        now_ = {};
        lines_.clear();
        level_.start(estimate);
        clock_.start(estimate);
        screen_.reset();
        score_.reset(estimate.snr);
        CarrierState carrier{estimate.phase, estimate.frequency, estimate.ramp};
        carrier.span = estimate.span;
        carrier_.set(carrier);
        now_.tap_rotor = carrier_.rotors()[0];
        fallback_.forget();
        adapter_.taps.clear();
        for (int i = 0; i < size_ && !estimate.taps.empty(); ++i) {
            const auto tap = estimate.taps[lines_.shown_at(i)];
            adapter_.taps.set(i, {Real(tap.real()), S::complex ? Real(tap.imag()) : 0});
        }
        restart(estimate.weight);
        if ((now_.holding = estimate.hold))
            keep(0);
    }

    Estimate estimate(bool kept) const override {
        kept = kept && fallback_.valid();
        CarrierState carrier =
            kept ? fallback_.carrier_at(now_.clock - slot() % GROUP) : carrier_.state();
        carrier.phase += carrier.frequency * (slot() % GROUP);
        Estimate found{clock_.position(), clock_.step(),     clock_.resampling(),
                       carrier.phase,     carrier.frequency, carrier.ramp};
        for (int input = 0; input < layout_.inputs; ++input) {
            const auto& setting = (kept ? fallback_.settings().level : level_.settings).of[input];
            found.gains.push_back(setting.gain);
            found.offsets.emplace_back(setting.offset.re, setting.offset.im);
        }
        found.weight = ANCHOR * size_, found.snr = score_.snr();
        found.taps.resize(size_);
        for (int i = 0; i < size_; ++i)
            found.taps[lines_.shown_at(i)] = S::to_sample((kept ? fallback_.taps() : lead())[i]);
        return found;
    }

    void turn_carrier(double phase) override {
        CarrierState carrier = carrier_.state();
        carrier.phase += phase;
        carrier_.set(carrier);
        fallback_.turn(phase);
        now_.feedback_ready = false;
    }

    void cancel_image(int input, std::complex<double> share) override {
        if (input >= 0 && input < layout_.inputs)
            images_[input] = {Real(share.real()), Real(share.imag())};
    }

    void lead_clock(double step, double catching_up, int outputs) override {
        if (layout_.steer_clock && std::isfinite(step + catching_up))
            clock_.lead(step, catching_up, std::max(0, outputs));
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
    void visit(Archive& archive) {
        archive(now_, lines_, level_, clock_, screen_, adapter_, feedback_, carrier_, score_);
        archive(outputs_, forward_, biases_, fallback_, images_);
        if (tracker_)
            archive(*tracker_);
    }
    int slot() const { return int(now_.clock & (FRAME - 1)); }
    bool fades() const { return tracker_ && tracker_->hurried(); }
    bool leading() const { return tracker_ && tracker_->leading(); }
    bool moving() const { return adapter_.learner->hurried() || fades(); }
    bool tracking() const { return tracker_ && tracker_->awake(); }
    const Array<Sample>& lead() const { return leading() ? tracker_->taps : adapter_.taps; }
    Real gain_of(int tap) const { return Real(level_.settings.of[tap % layout_.inputs].gain); }
    // Users see the taps with the carrier that they last adapted under.
    Scalar tap_rotor() const {
        return now_.adapting ? carrier_.rotors()[slot() % GROUP] : now_.tap_rotor;
    }

    void restart(double weight) {
        adapter_.restart(weight);
        if (tracker_)
            tracker_->sleep();
        now_.fresh = true;
    }

    PUCG_RARE void stop_tracking() {
        if (leading()) {
            adapter_.taps.copy(tracker_->taps, size_);
            adapter_.restart(ANCHOR * size_);
        }
        tracker_->sleep();
    }

    PUCG_INLINE void begin_stretch(const Job<Sample>& job) {
        const bool adapting = job.adapt && job.target != Target::none;
        if (adapting != now_.adapting) {
            now_.tap_rotor = tap_rotor();
            now_.adapting = adapting;
            adapter_.filled = 0;
        }
        // Known symbols overrule the kept state, which may lie otherwise.
        if (job.target == Target::known && std::exchange(now_.holding, false))
            fallback_.forget();
        if (std::exchange(now_.target, job.target) == Target::decision &&
            job.target == Target::known && tracking() && (!score_.locked() || score_.unclear()))
            tracker_->doubt();
        learning_ = adapting && !now_.holding &&
                    (job.target == Target::known || score_.varied() || !layout_.guard);
        // Until the memory has had time to tell, the channel may be moving.
        if (learning_ && std::exchange(now_.fresh, false) && may_track_)
            tracker_->wake();
        score_.note(job.target);
    }

    void stage(const Job<Sample>& job, const Window& window, int outputs) {
        Line<Sample>& line = lines_.forward;
        line.make_room(outputs);
        lines_.feedback.make_room(layout_.feedback_taps ? outputs : 0);
        const int count = outputs * line.sps, first = slot() * line.sps;
        for (int input = 0; input < line.inputs; ++input) {
            const Sample* x = job.input + input * job.pitch + (clock_.sample() - window.first);
            const auto& setting = level_.settings.of[input];
            const Pack offset = S::splat(Scalar{Real(setting.offset.re), Real(setting.offset.im)});
            const Real gain = Real(setting.gain);
            const Scalar image = images_[input];
            const auto condition = [&](Pack raw, int i) PUCG_LAMBDA {
                Pack value = (raw - offset).scaled(gain);
                if (image.re != 0)
                    value = value - value.conj() * image;
                return layout_.guard ? screen_.check(input, value, first + i, count - i, line.sps)
                                     : value;
            };
            if (!clock_.resampling()) {
                line.stage(input, outputs, [&](int i) PUCG_LAMBDA {
                    return condition(S::read(x + i, count - i), i);
                });
                continue;
            }
            const std::int64_t fraction = clock_.fraction(), step = clock_.fixed_step();
            line.stage(input, outputs, [&](int i) PUCG_LAMBDA {
                return condition(interpolator_.read(x + 1 - interpolator_.width / 2,
                                                    fraction + i * step, step, count - i),
                                 i);
            });
        }
    }

    // Up to a vector of outputs, and whatever is due after them.
    PUCG_INLINE int make_outputs(const Job<Sample>& job, std::size_t at, int most) {
        if (adapter_.filled == 0)
            open_block();
        int count = 1;
        if (adapter_.length >= 4 && layout_.feedback_taps <= feedback_.most_taps &&
            !carrier_.state().every_symbol) {
            const int period = tracking() ? tracker_->interval() : GROUP;
            count = std::min({lanes, most, adapter_.room(), period - (slot() & (period - 1)),
                              screen_.room(slot())});
            make_many(job, at, count);
        } else {
            make_one(job, at);
        }
        for (int k = 0; job.taps && k < count; ++k)
            export_taps(job.taps + (at + k) * size_,
                        now_.adapting ? carrier_.rotors()[slot() % GROUP + k] : now_.tap_rotor);
        now_.clock += count;
        now_.any_known |= job.desired != nullptr;
        adapter_.filled += count;

        events_ = screen_.pass(now_.clock);
        if (adapter_.filled == adapter_.length)
            close_block();
        if (tracking() && (slot() & (tracker_->interval() - 1)) == 0 && learning_ &&
            screen_.clean_since(now_.clock - 2 * GROUP))
            tracker_->advance(lines_.forward, carrier_);
        if (slot() % GROUP == 0)
            end_group(job);
        return count;
    }

    PUCG_INLINE void open_block() {
        int wanted = now_.adapting ? adapter_.learner->block_length() : FRAME;
        // While the tracker leads, the direct form is only its rival.
        if (leading())
            wanted = std::max(wanted, GROUP);
        if (wanted == 0)
            adapter_.length = 1;
        else
            adapter_.open(wanted, slot() % GROUP);
    }

    // The paper's algorithms learn from hard decisions, as they do there.
    PUCG_INLINE Pack taught(Pack decisions, Pack means) const {
        return method_ == Method::exact_cg || layout_.offset ? means : decisions;
    }

    PUCG_INLINE void make_one(const Job<Sample>& job, std::size_t at) {
        const int here = slot();
        const Scalar raw = lines_.step(adapter_.u, lead()), rotor = carrier_.rotors()[here % GROUP];
        Scalar symbol = raw * rotor.conj();
        const bool aimed = job.target != Target::none;
        const bool known = job.desired && !std::isnan(std::real(job.desired[at]));
        const Scalar decision = known   ? S::from_sample(job.desired[at])
                                : aimed ? slicer_(symbol.scaled(score_.per_gain()))
                                        : Scalar{};
        Scalar mean = decision, target = decision;
        if (aimed && (score_.soft() || layout_.offset)) {
            const Pack means =
                score_.expected(S::splat(symbol), S::splat(decision), S::splat(known) > 0);
            const Pack targets = taught(S::splat(decision), means);
            mean = {means.re[0], means.im[0]}, target = {targets.re[0], targets.im[0]};
        }
        // Turning the target instead of the input keeps the shift structure of the regressor.
        const Scalar turned = target * rotor, decided = decision * rotor;
        Scalar direct = raw;
        if (tracking()) {
            const bool leading = this->leading();
            const Scalar other = adapter_.u.dot(leading ? adapter_.taps : tracker_->taps, size_);
            direct = leading ? other : raw;
            tracker_->observe(here % GROUP, 1, S::splat(decided),
                              S::splat(decided - (leading ? raw : other)),
                              S::splat(decided - direct));
        }
        adapter_.record(turned, turned - direct);
        outputs_.symbols.set(here, symbol), outputs_.decisions.set(here, decision);
        outputs_.means.set(here, mean), outputs_.known.re[here] = known;
        if (layout_.feedback_taps) {
            if (layout_.steer_clock)
                forward_.set(here, (raw - fed_back(lead(), -1)) * rotor.conj());
            lines_.feedback.push(decided);
            now_.feedback_ready = false;
        }
        biases_.set(here, turned - raw);
        if (carrier_.state().every_symbol && symbol.power() < Real(JOLT) * slicer_.power && aimed)
            carrier_.correct_symbol((symbol * mean.conj()).im * score_.phase_slope(),
                                    leading() * (symbol - mean).inner(mean) * score_.phase_slope(),
                                    score_.phase_information(1, known),
                                    score_.phase_information(1, 0), here % GROUP);
        const auto finite = [&](Scalar value) PUCG_LAMBDA {
            value.im = layout_.offset ? 0 : value.im;
            return S::to_sample(layout_.guard ? scrubbed<Sample>(value) : value);
        };
        job.output[at] = finite(symbol);
        if (job.error)
            job.error[at] = finite(aimed ? decision - symbol : Scalar{});
    }
    Scalar fed_back(View<Sample> taps, int age) const {
        Scalar sum;
        for (int k = 0; k < layout_.feedback_taps; ++k)
            sum = sum.plus(taps[lines_.forward.taps + k], lines_.decisions(age)[k]);
        return sum;
    }

    PUCG_INLINE Pack filter(View<Sample> taps, int age) {
        const Line<Sample>& line = lines_.forward;
        if (line.stride == 1)
            return line.convolve(taps, age);
        if (layout_.feedback_taps) {
            adapter_.u.copy(taps, line.taps);
            taps = adapter_.u;
        }
        return line.filter(taps, age);
    }

    // Lanes past `count` hold values of no meaning, which later outputs overwrite.
    PUCG_INLINE void make_many(const Job<Sample>& job, std::size_t at, int count) {
        const int here = slot();
        lines_.forward.advance(count);
        Pack raw = filter(lead(), count - 1), decisions, given;
        const Pack rotors = carrier_.rotors().load(here % GROUP);
        Pack symbols = raw * rotors.conj();
        const bool aimed = job.target != Target::none;
        typename S::Mask known{};
        if (job.desired)
            given = S::read(job.desired + at, count), known = given.re == given.re;
        if (layout_.feedback_taps) {
            forward_.store(here, symbols), outputs_.symbols.store(here, symbols);
            decide_with_feedback(job, at, count);
            symbols = outputs_.symbols.load(here), decisions = outputs_.decisions.load(here);
            raw = symbols * rotors;
        } else if (aimed) {
            decisions = given.where(known, slicer_(symbols.scaled(score_.per_gain())));
        }
        const Pack means = aimed ? score_.expected(symbols, decisions, known) : Pack{};
        const Pack turned = taught(decisions, means) * rotors;
        if (layout_.feedback_taps)
            lines_.feedback.push(decisions * rotors, count);
        adapter_.record(
            turned, turned - (tracking() ? compare_forms(count, decisions * rotors, raw) : raw));
        outputs_.symbols.store(here, symbols), outputs_.decisions.store(here, decisions);
        outputs_.means.store(here, means),
            outputs_.known.store(here, {known ? S::splat(1) : Vector{}});
        biases_.store(here, turned - raw);
        const auto finite = [&](Pack value) PUCG_LAMBDA {
            value.im = layout_.offset ? Vector{} : value.im;
            return layout_.guard ? scrubbed<Sample>(value) : value;
        };
        S::write(job.output + at, finite(symbols), count);
        if (job.error)
            S::write(job.error + at, finite(aimed ? decisions - symbols : Pack{}), count);
    }

    PUCG_OUTLINE void decide_with_feedback(const Job<Sample>& job, std::size_t at, int count) {
        const int here = slot();
        if (!std::exchange(now_.feedback_ready, true))
            feedback_.begin(carrier_, lines_.decisions(-1), here % GROUP);
        const auto run = [&](auto decide) PUCG_LAMBDA {
            feedback_.run(lead() + lines_.forward.taps, here % GROUP, count,
                          outputs_.symbols + here, outputs_.decisions + here, decide);
        };
        if (job.target == Target::decision && !job.desired && !score_.soft())
            return slicer_.with_rule([&](auto decide) PUCG_LAMBDA {
                run([=](Scalar symbol, int) PUCG_LAMBDA { return decide(symbol); });
            });
        run([&](Scalar symbol, int k) {
            return job.desired && !std::isnan(std::real(job.desired[at + k]))
                       ? S::from_sample(job.desired[at + k])
                   : job.target == Target::none ? Scalar{}
                                                : slicer_(symbol.scaled(score_.per_gain()));
        });
    }

    // Runs the form that does not lead, and returns the direct form's outputs.
    PUCG_OUTLINE Pack compare_forms(int count, Pack turned, Pack raw) {
        const bool leading = tracker_->leading();
        const View<Sample> taps = leading ? adapter_.taps : tracker_->taps;
        Pack other = filter(taps, count - 1);
        if (layout_.feedback_taps)
            other = other + lines_.feedback.convolve(taps + lines_.forward.taps, count);
        const Pack direct = leading ? other : raw;
        tracker_->observe(slot() % GROUP, count, turned, turned - (leading ? raw : other),
                          turned - direct);
        return direct;
    }

    PUCG_INLINE void close_block() {
        Block<Sample> block = adapter_.close(lines_, now_.clock);
        if (!learning_ || !screen_.clean_since(now_.clock - block.count))
            return;
        // Unclear decisions say little about lag, and a short memory would only chase their noise.
        block.least_memory =
            score_.weakness() * LONGEST_MEMORY * std::max(size_, FEWEST_TUNED_TAPS);
        block.negligible = NEGLIGIBLE_SYMBOL_ERROR * slicer_.cell / slicer_.power;
        if (layout_.guard) {
            // An error far above the recent one is a disturbance, until it has lasted.
            const double error =
                block.count == 1 ? block.errors[0].power() : block.errors.energy(block.count);
            const double usual = (RISEN_ERROR * block.count + GROUP) * score_.noise();
            if (!(error < usual) && !leading()) {
                block.weight = usual / error;
                if (!(block.weight > (adapter_.learner->block_length() ? 0 : 0.1)))
                    return;
            }
        }
        adapter_.learner->learn(block, adapter_.taps);
    }

    PUCG_INLINE void end_group(const Job<Sample>& job) {
        const int first = (slot() - GROUP) & (FRAME - 1);
        Vector reals{}, imaginaries{}, turns{}, swells{}, known{};
        for (int i = first; i < first + GROUP; i += lanes) {
            const Pack symbols = outputs_.symbols.load(i),
                       errors = outputs_.decisions.load(i) - symbols;
            reals += errors.re * errors.re, imaginaries += errors.im * errors.im;
            turns += (symbols * outputs_.means.load(i).conj()).im;
            swells += (symbols - outputs_.means.load(i)).inner(outputs_.means.load(i));
            known += outputs_.known.load(i).re;
        }
        const bool aimed = job.target != Target::none,
                   tracked = S::complex && aimed && job.track_carrier;
        const Real power = slicer_.power, turn = S::total(turns);
        const Real all =
            aimed ? S::total(layout_.offset ? reals : reals + imaginaries) / GROUP : power;
        const bool any_known = std::exchange(now_.any_known, false);
        const Real error = aimed && slicer_.dimensions == 1 ? S::total(reals) / GROUP : all;
        // Also false for a NaN. Such a group says nothing about the phase.
        if (tracked && all < 2 * power && !carrier_.state().every_symbol) {
            if (fades())
                carrier_.lean(tracker_->rotation());
            carrier_.correct_group(turn * score_.phase_slope(),
                                   leading() ? S::total(swells) * score_.phase_slope() : 0,
                                   score_.phase_information(GROUP, any_known ? S::total(known) : 0),
                                   score_.phase_information(1, 0));
        }
        carrier_.end_group(tracked, leading() && learning_, score_.phase_information(1, 0),
                           harmless_);
        score_.end_group(all, error, turn * per_group_power_, moving());
        now_.feedback_ready = false;
        if (tracking() && learning_)
            tracker_->end_group(slicer_.power, slicer_.cell, moving());
    }

    PUCG_OUTLINE void end_frame(const Job<Sample>& job) {
        events_ |= score_.end_frame(outputs_, carrier_.state().pp > carrier_.doubtful);
        const bool sound = screen_.clean_since(now_.clock - FRAME) && job.target != Target::none;
        const bool healthy = sound && score_.locked();
        for (int input = 0; input < layout_.inputs; ++input) {
            const auto moments = lines_.forward.moments(input);
            if (layout_.guard)
                screen_.follow(input, moments.power);
            if (level_.measure(input, moments, healthy) && !score_.locked() && job.window)
                events_ |= event::stir;
        }
        screen_.end_frame(now_.clock);
        const bool telling = sound && score_.varied() && !now_.holding && score_.telling();
        const bool led = clock_.count_led_frame();
        if (layout_.steer_clock && telling)
            steer_clock(job.track_clock && !led);
        else if (clock_.resampling())
            clock_.coast();
        if (learning_ && may_track_) {
            const bool jitters = 4 * carrier_.state().phase_noise * GROUP > harmless_;
            if (!tracker_->awake()) {
                if (moving() && now_.clock >= now_.rested)
                    tracker_->wake();
            } else if (!tracker_->end_frame(moving(), jitters)) {
                now_.rested = now_.clock + TRACKER_REST * moving();
                stop_tracking();
            }
        }
        if (!layout_.guard || !now_.adapting)
            return;
        // In a gap, decisions follow any offset and would swell it.
        if (telling && !score_.jolted())
            follow_offset();
        keep_or_go_back(job.target);
    }

    void steer_clock(bool track) {
        const double place =
            timing_.place(lines_.forward, lead(), clock_.at_home() ? GROUP : FRAME);
        const double lag = timing_.lag(outputs_.symbols, outputs_.means,
                                       layout_.feedback_taps ? forward_ : outputs_.symbols) /
                           slicer_.power;
        if (std::isfinite(place))
            clock_.locate(place);
        if (track && std::isfinite(lag))
            clock_.steer(lag, score_.mse() / slicer_.power, score_.clarity(), score_.share(),
                         moving(), leading());
        else
            clock_.coast();
    }

    PUCG_INLINE void follow_offset() {
        const Scalar error{sum_of<FRAME>(biases_.re), S::complex ? sum_of<FRAME>(biases_.im) : 0};
        level_.follow_offset(
            error.scaled(Real(1) / FRAME), score_.noise() / FRAME, [&](auto* sums) {
                for (int i = 0; i < lines_.forward.taps; ++i)
                    sums[i % layout_.inputs] = sums[i % layout_.inputs] + lead()[i].wide();
                return double(lead().energy(lines_.forward.taps));
            });
    }

    // When lock goes in a still channel, the kept state waits for its signal, at whatever level.
    PUCG_INLINE void keep_or_go_back(Target target) {
        if (now_.holding)
            hold_carrier();
        now_.holding &= !score_.locked();
        if (score_.locked())
            keep(score_.gained());
        else
            fallback_.after_bad_frame();
        const bool lost = score_.refuted() && target == Target::decision && fallback_.valid() &&
                          fallback_.settings().still;
        if ((lost && !now_.holding) || (score_.refuted() && !std::isfinite(lead().energy(size_))))
            go_back(lost);
        else if (adapter_.learner->wound_up(level_.power_out()))
            restart(ANCHOR * size_), events_ |= event::restart;
        for (int input = 0; input < layout_.inputs && now_.holding; ++input) {
            const double before = level_.settings.of[input].gain;
            level_.restore(input, fallback_.settings().level.of[input]);
            screen_.rescale(input, Real(square(level_.settings.of[input].gain / before)));
        }
    }
    PUCG_INLINE void keep(double evidence) {
        fallback_.after_good_frame(lead(), evidence, [&]() PUCG_LAMBDA {
            return typename Fallback<Sample>::Settings{carrier_.state(), level_.settings,
                                                       now_.clock, clock_.step(), !leading()};
        });
    }
    // The phase is free to find the signal, but only at the symmetry nearest to the kept carrier.
    void hold_carrier() {
        CarrierState carrier = carrier_.state();
        const CarrierState kept = fallback_.carrier_at(now_.clock);
        const double turns = std::round((carrier.phase - kept.phase) * layout_.symmetry);
        const double phase = carrier.phase - turns / layout_.symmetry;
        // With all the doubt of a new start, once past the outputs that the first estimate saw.
        if (score_.refuted() && double(now_.clock) > carrier.span)
            carrier = {phase, kept.frequency, kept.ramp};
        carrier.phase = phase;
        carrier_.set(carrier);
    }
    PUCG_RARE void go_back(bool hold) {
        now_.holding = hold;
        events_ |=
            hold && level_.in_lull(fallback_.settings().level) ? event::lull : event::restart;
        if (!fallback_.valid()) {
            adapter_.taps.clear();
            return restart(0);
        }
        adapter_.taps.copy(fallback_.taps(), size_);
        restart(ANCHOR * size_);
        now_.fresh = !hold; // it holds only in a still channel
        carrier_.set(fallback_.carrier_at(now_.clock));
        clock_.return_to(fallback_.settings().step);
    }

    void export_taps(Sample* to, Scalar rotor) const {
        const bool broken = layout_.guard && !std::isfinite(lead().energy(size_));
        const View<Sample> taps = lead();
        const int forward = lines_.forward.taps;
        for (int i = 0; i < size_ && layout_.inputs == 1; i += lanes) {
            const Pack some = broken ? Pack{} : taps.load(i);
            S::write(to + i,
                     (some * rotor.conj().scaled(gain_of(0))).where(S::first(forward - i), some),
                     size_ - i);
        }
        for (int i = 0; i < size_ && layout_.inputs > 1; ++i) {
            const Scalar tap = broken ? Scalar{} : taps[i];
            to[lines_.shown_at(i)] =
                S::to_sample(i < forward ? tap * rotor.conj().scaled(gain_of(i)) : tap);
        }
    }

    const Layout layout_;
    const int size_;
    Lines<Sample> lines_;
    Level<Sample> level_;
    Clock clock_;
    Interpolator<Sample> interpolator_;
    Screen<Sample> screen_;
    Adapter<Sample> adapter_;
    std::unique_ptr<ChannelTracker<Sample>> tracker_;
    Slicer<Sample> slicer_;
    Feedback<Sample> feedback_;
    Carrier<Sample> carrier_;
    Score<Sample> score_;
    Outputs<Sample> outputs_;
    Array<Sample> forward_, biases_; // the outputs' forward parts, and errors before the carrier
    TimingDetector<Sample> timing_;
    Fallback<Sample> fallback_;
    const double harmless_; // a variance of the phase that no decision notices
    const Real per_group_power_ = 1 / (slicer_.power * GROUP);
    Scalar images_[max_inputs];
    Method method_ = Method::exact_cg;
    bool may_track_ = false, learning_ = false;
    std::size_t made_ = 0;
    std::uint8_t events_ = 0;
    struct {
        std::int64_t clock = 0, rested = 0; // the output from which the tracker may wake
        Scalar tap_rotor{1};
        Target target = Target::none;
        bool adapting = false, holding = false, fresh = true, feedback_ready = false;
        bool any_known = false; // in this group
    } now_;
};

} // namespace
} // namespace pucg
