// ExactCG for long filters, with every product by FFT. reference/learners/long_cg.py explains it.
#pragma once

#include "adapt/conjugate.hpp"
#include "adapt/learner.hpp"
#include "adapt/memory.hpp"
#include "simd/fft.hpp"

namespace pucg {
namespace {

// At several samples a symbol, each phase of each input counts as an input.
template <class Sample>
class LongCg : public Learner<Sample> {
    PUCG_TYPES(Sample);
    using Bins = typename Simd<std::complex<Real>>::Pack;
    using Wave = Signal<Sample>;

public:
    LongCg(const Lines<Sample>& lines, const Transform<Real>& transform)
        : Learner<Sample>(lines), transform_(transform), inputs_(lines.forward.stride),
          taps_((lines.taps + inputs_ - 1) / inputs_), span_(power_of_two_from(taps_)),
          pieces_(span_ / WEIGHT_PIECE), bins_(Wave::bins_of(2 * span_)),
          memory_(lines.taps, LONG_TUNING_RATE), steps_(inputs_ * span_), move_(inputs_ * span_),
          weights_(EXACT_SEGMENTS * pieces_), sums_(pieces_ + 1),
          exact_(EXACT_SEGMENTS * inputs_, 2 * span_),
          tapered_(EXACT_SEGMENTS * inputs_, 2 * span_), past_(inputs_ * inputs_, 2 * span_),
          factors_(inputs_ * inputs_, 2 * span_), motion_(inputs_, 2 * span_),
          work_(2 * inputs_ + 1, 2 * span_) {
        this->tuned_ = &memory_;
    }

    void configure(const Algorithm& settings, bool robust) override {
        loading_ = Real(settings.loading), canceller_ = robust;
        memory_.configure(settings.forgetting, robust);
    }
    void restart(double weight) override {
        now_ = {};
        memory_.restart(weight);
    }
    void archive(Archive& archive) override {
        int order = vector_bytes;
        archive(order, memory_, now_, steps_, weights_, exact_, tapered_, past_, motion_);
        if (order != vector_bytes) // another kernel's bins are in another order
            restart(ANCHOR * this->size_);
    }

    bool hurried() const override { return memory_.hurried(); }
    void settle() override {
        steps_.clear();
        motion_.clear();
    }

    int block_length() const override {
        const double share = std::min(memory_.age(), memory_.length()) / LONG_BLOCKS_A_MEMORY;
        const int length = power_of_two_from(int(std::min<double>(share, span_)) / 2 + 1);
        return std::max({length, span_ / 8, WEIGHT_PIECE});
    }

    void correlate(const Block<Sample>& block, View<Sample> gradient) override {
        const Wave errors = scratch(), x = work_[0];
        errors.clear();
        (errors.time() + span_).copy(block.errors, block.count);
        errors.forward(transform_);
        for (int input = 0; input < inputs_; ++input) {
            read_segment(block.lines.forward, input, block.count, x);
            x.forward(transform_);
            to_taps(
                x, [&](int i) PUCG_LAMBDA { return x[i].conj() * errors[i]; }, input,
                move_ + input * span_);
        }
        gradient.zero(this->size_);
        add_interleaved(gradient);
    }

    void learn(const Block<Sample>& block, View<Sample> taps) override {
        const int count = block.count;
        if (count % WEIGHT_PIECE) // cut short to get in step with the loops
            return;
        const double anchor = now_.started ? 0 : memory_.age();
        if (!now_.started) {
            if (block.lines.forward.arrived().energy(count * inputs_) == 0)
                return;
            clear();
        }
        if (now_.filled + count > span_ || block.clock - count != now_.clock)
            open_segment();
        const int first = now_.filled;
        now_.filled += count, now_.clock = block.clock, now_.started = true;

        const double error = weigh(block, first), weight = mean_weight(first, count);
        for (int input = 0; input < inputs_; ++input) {
            read_segment(block.lines.forward, input, now_.filled, newest(exact_, input));
            std::copy_n(newest(exact_, input).parts, 2 * bins_, newest(tapered_, input).parts);
            newest(exact_, input).forward(transform_);
        }
        double energies[max_inputs], information = 0;
        for (int input = 0; input < inputs_; ++input)
            information +=
                (energies[input] = block_energy(newest(tapered_, input), first, count)) / inputs_;
        const double lag_cosine = memory_.tuned ? cosine_with_motion(first, count, error) : 0;
        scratch().forward(transform_);
        memory_.add_information(information * anchor / count);
        const bool exact = block.exact();
        fade(Real(memory_.forget(count, information, exact ? -1 : lag_cosine, block.least_memory)),
             first);
        for (int input = 0; input < inputs_; ++input) {
            add_anchor(input, Real(energies[input] * anchor / count));
            now_.levels[input] += Real(energies[input] * (1 + anchor / count));
            now_.peaks[input] = std::max(now_.peaks[input], now_.levels[input]);
            const Wave x = newest(exact_, input), errors = scratch();
            to_taps(
                work_[0], [&](int i) PUCG_LAMBDA { return x[i].conj() * errors[i]; }, input, move_);
            (steps_.residual + input * span_).add(move_, {1}, span_);
        }
        const double target = weight * block.targets.energy(count);
        const double unexplained = target > 0 ? std::min(1.0, error / target) : 1;
        depth_ = Real(std::min(1.0, std::max(unexplained, NEGLIGIBLE_ERROR) / DEEP_ERROR));
        for (int input = 0; input < inputs_; ++input)
            dampings_[input] =
                Real((canceller_ ? DAMPING : 1) * unexplained * energies[input] * taps_ / count);
        taper();
        factorise();
        solve(error);
        add_interleaved(taps);
        remember_motion(count, weight);
    }

private:
    Wave scratch() const { return work_[2 * inputs_]; }
    Wave newest(const Signals<Sample>& all, int input) const {
        return all[now_.newest * inputs_ + input];
    }
    Real* weights(int segment) const { return weights_.data() + segment * pieces_; }
    // Only a young fit needs them all.
    int exact_segments() const { return memory_.young() ? EXACT_SEGMENTS : EXACT_SEGMENTS - 1; }
    template <class Body>
    PUCG_INLINE void for_segments(Body body) const {
        for (int age = 0; age < now_.segments; ++age)
            body((now_.newest + EXACT_SEGMENTS - age) % EXACT_SEGMENTS);
    }

    PUCG_RARE void clear() {
        steps_.clear();
        past_.clear();
        motion_.clear();
        now_.filled = span_;
    }

    // The oldest segments leave only their spectra behind.
    void open_segment() {
        for (; now_.segments >= exact_segments(); --now_.segments) {
            const int oldest = (now_.newest + EXACT_SEGMENTS + 1 - now_.segments) % EXACT_SEGMENTS;
            for (int k = 0; k < inputs_ * inputs_; ++k)
                add_cross_spectrum(past_[k], oldest, k / inputs_, k % inputs_);
        }
        now_.newest = (now_.newest + 1) % EXACT_SEGMENTS;
        ++now_.segments;
        now_.filled = 0;
        now_.scales[now_.newest] = 1;
        std::fill_n(weights(now_.newest), pieces_, Real{});
    }
    void add_cross_spectrum(Wave sum, int segment, int row, int column) const {
        const Wave a = tapered_[segment * inputs_ + row], b = tapered_[segment * inputs_ + column];
        const Real scale = now_.scales[segment];
        if (row != column)
            return sum.fill(
                [=](int i) PUCG_LAMBDA { return sum[i].plus(a[i].conj().scaled(scale), b[i]); });
        // A little more on the diagonal, or rounding would leave a bin's matrix indefinite.
        const Real more = scale * (1 + 16 * std::numeric_limits<Real>::epsilon());
        sum.fill_real([=](int i) PUCG_LAMBDA { return sum[i].re + a[i].power() * more; });
    }
    void add_anchor(int input, Real level) const {
        const Wave own = past_[input * inputs_ + input];
        if (level > 0)
            own.fill([&](int i) PUCG_LAMBDA { return Bins{own[i].re + level, own[i].im}; });
    }

    // The last `count` samples, after the `span_` before them, and then zeros.
    void read_segment(const Line<Sample>& line, int input, int count, Wave to) const {
        line.copy_out(input, span_ + count - 1, span_ + count, to.time());
        (to.time() + span_ + count).zero(span_ - count);
    }
    template <class Bin>
    PUCG_INLINE void to_taps(Wave through, Bin bin, int input, View<Sample> taps) const {
        through.fill(bin);
        cut_to_taps(through, input, taps);
    }
    void cut_to_taps(Wave through, int input, View<Sample> taps) const {
        through.inverse(transform_);
        const View<Sample> time = through.time();
        const int own = (this->size_ - input + inputs_ - 1) / inputs_, whole = own / lanes * lanes;
        taps.assign(time, Real(1) / Real(bins_), own);
        (taps + whole).copy(taps + whole, own - whole);
        (taps + S::padded(own)).zero(taps_ - S::padded(own));
    }
    void from_taps(View<Sample> taps, Wave to) const {
        to.time().assign(taps, 1, span_);
        (to.time() + span_).zero(span_);
        to.forward(transform_);
    }
    void add_interleaved(View<Sample> taps) const {
        if (inputs_ == 1)
            return taps.add(move_, {1}, taps_);
        for (int i = 0; i < this->size_; ++i)
            taps.set(i, taps[i] + move_[i % inputs_ * span_ + i / inputs_]);
    }

    // Leaves the weighted errors in the scratch signal, and returns their weighted energy.
    double weigh(const Block<Sample>& block, int first) {
        double total = 0;
        scratch().clear();
        for (int at = 0; at < block.count; at += WEIGHT_PIECE) {
            const View<Sample> errors = block.errors + at;
            const double error = errors.energy(WEIGHT_PIECE);
            const double weight =
                memory_.robust
                    ? memory_.weigh(error, (block.targets + at).energy(WEIGHT_PIECE), WEIGHT_PIECE)
                    : block.weight;
            weights(now_.newest)[(first + at) / WEIGHT_PIECE] = Real(weight);
            (scratch().time() + span_ + first + at).assign(errors, Real(weight), WEIGHT_PIECE);
            total += weight * error;
        }
        return total;
    }
    double mean_weight(int first, int count) const {
        const Real* from = weights(now_.newest) + first / WEIGHT_PIECE;
        return std::accumulate(from, from + count / WEIGHT_PIECE, 0.0) * WEIGHT_PIECE / count;
    }
    // What the block adds to the mean of R's diagonal.
    double block_energy(Wave x, int first, int count) {
        sums_[0] = 0;
        double energy = 0;
        const int piece = first / WEIGHT_PIECE;
        for (int k = 0; k < pieces_ + count / WEIGHT_PIECE; ++k) {
            const double own = (x.time() + (piece + k) * WEIGHT_PIECE).energy(WEIGHT_PIECE);
            if (k >= pieces_)
                energy += weights(now_.newest)[piece + k - pieces_] *
                          (sums_[0] + (own - sums_[1 + k % pieces_]) / 2);
            sums_[0] += own - (k >= pieces_ ? sums_[1 + k % pieces_] : 0);
            sums_[1 + k % pieces_] = own;
        }
        return std::max(0.0, energy) / pieces_;
    }

    template <bool Conjugate = false>
    static void add_product(Wave to, Wave a, Wave b) {
        to.fill([=](int i)
                    PUCG_LAMBDA { return to[i].plus(Conjugate ? a[i].conj() : a[i], b[i]); });
    }
    // What taps with these spectra make of a segment, `bins_` times over.
    void filter(int segment, const Signals<Sample>& taps, Wave output) const {
        const Wave x = exact_[segment * inputs_], first = taps[0];
        output.fill([=](int i) PUCG_LAMBDA { return x[i] * first[i]; });
        for (int input = 1; input < inputs_; ++input)
            add_product(output, exact_[segment * inputs_ + input], taps[input]);
        output.inverse(transform_);
    }

    double cosine_with_motion(int first, int count, double error) {
        const Wave output = work_[0];
        filter(now_.newest, motion_, output);
        double inner = 0, energy = 0;
        for (int at = first; at < first + count; at += WEIGHT_PIECE) {
            const View<Sample> moved = output.time() + span_ + at;
            inner += moved.inner(scratch().time() + span_ + at, WEIGHT_PIECE);
            energy += weights(now_.newest)[at / WEIGHT_PIECE] * moved.energy(WEIGHT_PIECE);
        }
        return cosine(inner, energy, error);
    }
    void remember_motion(int count, double weight) {
        const Real fade = Real(memory_.fade_of_motion(count)),
                   emphasis = Real(1 / (weight * bins_));
        for (int input = 0; input < inputs_; ++input) {
            const Wave motion = motion_[input], move = work_[0];
            from_taps(move_ + input * span_, move);
            motion.fill([&](int i) PUCG_LAMBDA {
                return (motion[i] + move[i].scaled(emphasis)).scaled(fade);
            });
        }
    }

    // Fades all but the newest block, which starts at `first`.
    void fade(Real decay, int first) {
        for_segments([&](int segment) {
            const int old = segment == now_.newest ? first / WEIGHT_PIECE : pieces_;
            for (int k = 0; k < old; ++k)
                weights(segment)[k] *= decay;
            now_.scales[segment] *= segment == now_.newest ? 1 : decay;
        });
        for (int k = 0; k < inputs_ * inputs_; ++k) {
            const Wave past = past_[k];
            past.fill([&](int i) PUCG_LAMBDA { return past[i].scaled(decay); });
        }
        steps_.residual.assign(steps_.residual, decay, inputs_ * span_);
        for (int input = 0; input < inputs_; ++input)
            now_.levels[input] *= decay, now_.peaks[input] *= std::sqrt(decay);
    }

    // Scales each sample by the root of the weight of the outputs that it feeds, on rounded ramps.
    void taper() {
        const Real* const weight = weights(now_.newest);
        // Summed from the nearer end, so that the faint edges lose nothing to rounding.
        const auto scale = [&](int at, Real fed, Real slope) PUCG_LAMBDA {
            for (int i = at; i < at + WEIGHT_PIECE; i += lanes) {
                const Vector m = S::ramp() + Real(i), rest = Real(span_ + now_.filled) - m;
                Vector ramp = (m < rest ? m : rest) * (Real(1) / Real(now_.filled));
                ramp = ramp < 1 ? ramp : S::splat(1);
                const Vector mean = (fed + (m - Real(at)) * slope) * (Real(1) / Real(span_));
                const Vector factor = S::root(S::larger(mean, Vector{}) * ramp * (3 - 2 * ramp));
                for (int input = 0; input < inputs_; ++input) {
                    const View<Sample> x = newest(tapered_, input).time();
                    x.store(i, x.load(i).scaled(factor));
                }
            }
        };
        Real fed = 0;
        for (int k = 0; k < pieces_; fed += WEIGHT_PIECE * weight[k++])
            scale(k * WEIGHT_PIECE, fed, weight[k]);
        fed = 0;
        for (int k = now_.filled / WEIGHT_PIECE - 1; k >= 0; --k)
            scale(span_ + k * WEIGHT_PIECE, fed += WEIGHT_PIECE * weight[k], -weight[k]);
        for (int input = 0; input < inputs_; ++input)
            newest(tapered_, input).forward(transform_);
    }

    // The preconditioner: in each bin, the LU factors of the inputs' cross-spectra.
    Wave factor(int row, int column) const { return factors_[row * inputs_ + column]; }
    void factorise() {
        for (int k = 0; k < inputs_ * inputs_; ++k) {
            const Wave sum = factors_[k], past = past_[k];
            const int row = k / inputs_, column = k % inputs_;
            const Real floor =
                row == column ? depth_ * Real(SPECTRUM_FLOOR) * now_.peaks[row] + dampings_[row]
                              : 0;
            sum.fill([&](int i) PUCG_LAMBDA { return Bins{past[i].re + floor, past[i].im}; });
            for_segments([&](int segment) { add_cross_spectrum(sum, segment, row, column); });
        }
        for (int k = 0; k < inputs_; ++k) {
            const Wave pivot = factor(k, k);
            pivot.fill_real([=](int i) PUCG_LAMBDA {
                const Vector value = pivot[i].re;
                return value > std::numeric_limits<Real>::min() ? 1 / value : Vector{};
            });
            for (int row = k + 1; row < inputs_; ++row) {
                const Wave lower = factor(row, k);
                lower.fill([&](int i) PUCG_LAMBDA { return lower[i].scaled(pivot[i].re); });
                for (int column = k + 1; column < inputs_; ++column)
                    subtract_product(factor(row, column), lower, factor(k, column));
            }
        }
    }
    static void subtract_product(Wave from, Wave a, Wave b) {
        from.fill([&](int i) PUCG_LAMBDA { return from[i].plus(-a[i], b[i]); });
    }
    // The first half of z = M^-1 g. Returns g^H z, which estimates all that is left to gain.
    double eliminate() {
        Vector sum{};
        for (int row = 0; row < inputs_; ++row) {
            const Wave y = work_[row], pivot = factor(row, row);
            from_taps(steps_.residual + row * span_, y);
            for (int column = 0; column < row; ++column)
                subtract_product(y, factor(row, column), work_[column]);
            for (int i = 0; i < bins_; i += lanes)
                sum += y[i].scaled(pivot[i].re).inner(y[i]);
        }
        return S::total(sum) / bins_;
    }
    void substitute() {
        for (int row = inputs_ - 1; row >= 0; --row) {
            const Wave z = work_[row], pivot = factor(row, row);
            for (int column = row + 1; column < inputs_; ++column)
                subtract_product(z, factor(row, column), work_[column]);
            z.fill([&](int i) PUCG_LAMBDA { return z[i].scaled(pivot[i].re); });
        }
        for (int row = 0; row < inputs_; ++row)
            cut_to_taps(work_[row], row, steps_.direction + row * span_);
    }

    // q = R p.
    void multiply(View<Sample> p, View<Sample> q) {
        for (int input = 0; input < inputs_; ++input)
            from_taps(p + input * span_, work_[input]);
        for (int row = 0; row < inputs_; ++row) {
            const Wave sum = work_[inputs_ + row], own = work_[row],
                       past = past_[row * (inputs_ + 1)];
            const Real loading = depth_ * loading_ * now_.peaks[row] + dampings_[row];
            sum.fill([=](int i) PUCG_LAMBDA { return own[i].scaled(past[i].re + loading); });
            for (int column = 0; column < inputs_; ++column)
                if (column != row)
                    add_product(sum, past_[row * inputs_ + column], work_[column]);
        }
        for_segments([&](int segment) {
            const Wave output = scratch();
            filter(segment, work_, output);
            output.time().zero(span_);
            for (int k = 0; k < pieces_; ++k) {
                const View<Sample> piece = output.time() + span_ + k * WEIGHT_PIECE;
                piece.assign(piece, weights(segment)[k] / Real(bins_), WEIGHT_PIECE);
            }
            output.forward(transform_);
            for (int input = 0; input < inputs_; ++input)
                add_product<true>(work_[inputs_ + input], exact_[segment * inputs_ + input],
                                  output);
        });
        for (int input = 0; input < inputs_; ++input)
            cut_to_taps(work_[inputs_ + input], input, q + input * span_);
    }

    void solve(double error) {
        // What is left to gain is spread over all the data of the fit. Only a robust learner
        // may be so patient, since a fresh fit takes over when the path changes.
        const double data = std::min(memory_.age(), memory_.length()) / (YOUTH * this->size_);
        const double worthwhile =
            error * LONG_WORTHWHILE_STEP * std::max(1.0, memory_.robust * data);
        move_.clear();
        steps_.turn();
        // While an equalizer's data are few, stopping early keeps its taps from fitting noise.
        const int most = memory_.young() && !canceller_ ? 1 : LONG_MOST_STEPS;
        for (int k = 0; k < most; ++k) {
            // The first step is always made, since a lag shows only against the taps' motion.
            if (!(eliminate() > worthwhile) && k > 0)
                break;
            substitute();
            steps_.step(move_, [&](auto p, auto q) { multiply(p, q); });
        }
        // What the damping held back stays in the residual.
        for (int input = 0; input < inputs_; ++input)
            (steps_.residual + input * span_).add(move_ + input * span_, {dampings_[input]}, span_);
    }

    const Transform<Real>& transform_;
    const int inputs_, taps_, span_, pieces_, bins_;
    Real loading_ = 0, depth_ = 1, dampings_[max_inputs] = {};
    bool canceller_ = false;
    Memory memory_;
    ConjugateSteps<Sample> steps_;
    Array<Sample> move_;
    Buffer<Real> weights_;
    Buffer<double> sums_;
    Signals<Sample> exact_, tapered_, past_, factors_, motion_, work_;
    struct {
        bool started = false;
        int newest = 0, segments = 0, filled = 0;
        std::int64_t clock = 0;
        Real scales[EXACT_SEGMENTS] = {}, levels[max_inputs] = {}, peaks[max_inputs] = {};
    } now_;
};

} // namespace
} // namespace pucg
