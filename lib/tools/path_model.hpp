// The likeliest timing, carrier and paths of a training, as in engine/reference/pathmodel.py.
#pragma once

#include "simd/arrays.hpp"
#include "simd/logarithm.hpp"
#include "tuning.hpp"

#include <numeric>
#include <pucg/tools.hpp>

namespace pucg {
namespace {

// Vectors of one length, each with zeros after it.
template <class Sample>
class Columns {
public:
    Columns(int count, int length)
        : pitch_((length + most_lanes - 1) / most_lanes * most_lanes), values_(count * pitch_) {}
    View<Sample> operator[](int k) const { return values_ + k * pitch_; }

private:
    const int pitch_;
    Array<Sample> values_;
};

class PathModelLoop final : public PathModel {
    using Sample = std::complex<float>;
    using Wide = std::complex<double>;
    using WideScalar = Simd<Wide>::Scalar;
    PUCG_TYPES(Sample);
    static constexpr int most_paths = tuning::MOST_PATHS, most_columns = 2 * most_paths;
    static_assert(most_paths <= most_lanes);

public:
    explicit PathModelLoop(const Training& training)
        : t_(training), length_(t_.symbols.size()), paths_(std::clamp(length_ / 3, 1, most_paths)),
          carriers_(t_.steps + 1), symbols_(length_), tones_((length_ + 1) / 2, carriers_),
          basis_(length_, paths_), work_(4, length_), products_(2, paths_), shares_(2, carriers_),
          gains_(2, carriers_), columns_(2 * most_columns, length_) {
        double energies[most_columns];
        for (int k = 0; k < paths_; ++k) {
            for (int n = 0; n < length_; ++n)
                columns_[k].set(n, symbol(n - delay(k)));
            energies[k] = project_out(0, k, energies, columns_[k]);
            for (int n = 0; n < length_; ++n)
                basis_[n].set(k, narrow(columns_[k][n].conj().scaled(1 / std::sqrt(energies[k]))));
        }
        for (int n = 0; n < length_; ++n) {
            symbols_.set(n, narrow(symbol(n)));
            work_[0].set(n, {1 / std::sqrt(float(length_))});
        }
        for (int n = 0; 2 * n < length_; ++n)
            for (int k = 0; k < carriers_; ++k) {
                const double angle = two_pi * k * (n - (length_ - 1) / 2.) / (4 * length_);
                // Folding counts a middle symbol twice.
                const double weight = 2 * n + 1 == length_ ? 0.5 : 1;
                tones_[n].set(k, narrow({weight * std::cos(angle), std::sin(angle)}));
            }
        // A window has no mean, so a template's own mean is no part of its energy.
        for (int sense = 0; sense < t_.senses; ++sense) {
            transform(work_[0], sense);
            for (int k = 0; k < carriers_; ++k) {
                const Scalar mean = shares_[sense][k];
                gains_[sense].set(
                    k, {1 / std::max(1 - mean.re, 1e-6f), 1 / std::max(1 - mean.im, 1e-6f)});
            }
        }
    }

    PathFit locate(const Sample* input, int rows, int count) override {
        [[maybe_unused]] const FlushDenormals flush;
        count_ = count, pitch_ = count / t_.sps + 1 + lanes;
        samples_.resize(rows * count), phases_.resize(2 * rows * t_.sps * pitch_);
        trials_.clear(), levels_.clear();
        for (int row = 0; row < rows; ++row) {
            centre(input + row * count, row);
            for (const int at : t_.timings) {
                const Trial trial = correlate(row, at);
                // Where side lobes are low, the best correlation is the strongest path.
                if (t_.ambiguous || at == t_.timings[0])
                    trials_.push_back(trial);
                else if (trial.share > trials_.back().share)
                    trials_.back() = trial;
            }
        }
        for (Trial& trial : trials_)
            weigh(trial);
        const auto likelier = [](const Trial& a, const Trial& b) {
            return a.evidence > b.evidence;
        };
        std::stable_sort(trials_.begin(), trials_.end(), likelier);
        Trial best = trials_[0];
        // Other paths pull the correlation's peak off the carrier.
        const int rivals = t_.ambiguous ? std::min<int>(tuning::RIVALS, trials_.size()) : 0;
        for (int k = 0; k < rivals; ++k)
            for (int step = -tuning::DETUNINGS; step <= tuning::DETUNINGS; ++step) {
                Trial trial = trials_[k];
                trial.frequency += step / (4. * tuning::DETUNINGS * length_);
                weigh(trial);
                best = likelier(trial, best) ? trial : best;
            }
        return settle(refined(best));
    }

private:
    struct Trial {
        int row, at;
        float share;
        double frequency;
        bool inverted;
        float evidence = 0;
        int paths = 1;
    };

    static int delay(int path) { return (path + 1) / 2 * (path % 2 ? 1 : -1); }
    static Scalar narrow(WideScalar value) { return {float(value.re), float(value.im)}; }
    WideScalar symbol(int n) const {
        return n < 0 || n >= length_ ? WideScalar{} : Simd<Wide>::from_sample(t_.symbols[n]);
    }

    // The samples of a row from `at` on, one a symbol.
    View<Sample> phase(int row, int at) {
        float* const re = &phases_[2 * (row * t_.sps + at % t_.sps) * pitch_ + at / t_.sps];
        return {re, re + pitch_};
    }

    void centre(const Sample* from, int row) {
        Wide* const to = &samples_[row * count_];
        const Wide mean = std::accumulate(from, from + count_, Wide{},
                                          [](Wide sum, Sample x) { return sum + Wide(x); }) /
                          double(count_);
        double energy = std::numeric_limits<double>::min();
        for (int k = 0; k < count_; ++k)
            to[k] = Wide(from[k]) - mean, energy += square(to[k].real()) + square(to[k].imag());
        const double gain = 1 / std::sqrt(energy);
        levels_.push_back({mean, gain});
        for (int first = 0; first < t_.sps; ++first) {
            const View<Sample> x = phase(row, first);
            for (int k = first, n = 0; k < count_; k += t_.sps)
                x.set(n++, S::from_sample(Sample(to[k] *= gain)));
        }
    }

    // One sample a symbol, with no mean and unit energy.
    View<Sample> window(int row, int at) {
        const View<Sample> x = work_[0];
        x.copy(phase(row, at), length_);
        Pack sum;
        for (int n = 0; n < length_; n += lanes)
            sum = sum + x.load(n);
        const Pack mean = S::splat(S::total(sum).scaled(1.f / length_));
        for (int n = 0; n < length_; n += lanes)
            x.store(n, (x.load(n) - mean).where(S::first(length_ - n)));
        x.assign(x, 1 / std::sqrt(x.energy(length_) + std::numeric_limits<float>::min()), length_);
        return x;
    }

    // The correlation's power at each carrier: above zero in `re`, and below it in `im`. Folded
    // about its middle, the window needs a quarter of the multiplications.
    void transform(View<Sample> x, int sense) const {
        const View<Sample> z = work_[1], even = work_[2], odd = work_[3];
        for (int n = 0; n < length_; n += lanes)
            z.store(n, x.load(n) * (sense ? symbols_.load(n) : symbols_.load(n).conj()));
        for (int n = 0; 2 * n < length_; n += lanes) {
            const Pack end = z.load(length_ - lanes - n);
            const Pack mirrored{S::reversed(end.re), S::reversed(end.im)};
            even.store(n, z.load(n) + mirrored), odd.store(n, z.load(n) - mirrored);
        }
        for_strips<2>(S::padded(carriers_) / lanes, [&](auto strip, int first) PUCG_LAMBDA {
            constexpr int width = decltype(strip)::value;
            Pack cosines[width], sines[width];
            for (int n = 0; 2 * n < length_; ++n) {
                PUCG_UNROLL
                for (int v = 0; v < width; ++v) {
                    const Pack tone = tones_[n].load((first + v) * lanes);
                    cosines[v] = cosines[v] + S::splat(even[n]).scaled(tone.re);
                    sines[v] = sines[v] + S::splat(odd[n]).scaled(tone.im);
                }
            }
            PUCG_UNROLL
            for (int v = 0; v < width; ++v) {
                const Pack turned{sines[v].im, -sines[v].re};
                shares_[sense].store((first + v) * lanes, {(cosines[v] + turned).power(),
                                                           (cosines[v] - turned).power()});
            }
        });
    }

    // The best carrier, and the top of a parabola through it and its neighbours.
    Trial correlate(int row, int at) {
        const View<Sample> x = window(row, at);
        Trial best{row, at, -1, 0, false};
        for (int sense = 0; sense < t_.senses; ++sense) {
            transform(x, sense);
            const View<Sample> shares = shares_[sense];
            Vector largest{};
            for (int k = 0; k < carriers_; k += lanes) {
                const Pack power = shares.load(k), gain = gains_[sense].load(k);
                shares.store(k, {power.re * gain.re, power.im * gain.im});
                largest = S::larger(S::larger(shares.load(k).re, shares.load(k).im), largest);
            }
            const float peak = S::largest(largest);
            if (peak <= best.share)
                continue;
            const auto share = [&](int k) { return k < 0 ? shares.im[-k] : shares.re[k]; };
            int top = -t_.steps;
            while (top < t_.steps - 1 && share(top) != peak)
                ++top;
            top = std::max(top, 1 - t_.steps);
            const float below = share(top - 1), above = share(top + 1);
            const float step =
                (above - below) / std::max(4 * share(top) - 2 * (above + below), 1e-9f);
            best = {row, at, peak, (top + std::clamp<double>(step, -1, 1)) / (4 * length_),
                    sense > 0};
        }
        return best;
    }

    // Chernoff's bound on -ln P(so many free values explain this share of noise).
    static PUCG_INLINE Vector evidence(Vector share, Vector fitted, float length) {
        // Spare lanes, and the shortest trainings, must leave a value free too.
        length = std::max(length, 2.f), fitted = fitted < length ? fitted : length - 1;
        const Vector left = S::larger(1 - S::larger(share, fitted / length), S::splat(1e-5f));
        return (fitted - length) * logarithm(left * length / (length - fitted)) -
               fitted * logarithm((1 - left) * length / fitted);
    }

    // Chooses how many paths best explain the window, beside a DC offset.
    void weigh(Trial& trial) {
        const View<Sample> x = window(trial.row, trial.at), tone = work_[1];
        const int padded = (length_ + most_lanes - 1) / most_lanes * most_lanes;
        fill_rotors<float>(tone, 0, (trial.inverted ? two_pi : -two_pi) * trial.frequency, padded);
        for (int n = 0; n < length_; n += lanes)
            x.store(n, (trial.inverted ? x.load(n).conj() : x.load(n)) * tone.load(n));
        for (int k = 0; k < paths_; k += lanes) {
            typename S::Sum signal, constant;
            for (int n = 0; n < length_; ++n)
                signal.add(basis_[n].load(k), x[n]), constant.add(basis_[n].load(k), tone[n]);
            products_[0].store(k, signal.plain()), products_[1].store(k, constant.plain());
        }
        float shares[most_lanes] = {}, explained = 0, rest = length_;
        Scalar overlap;
        for (int k = 0; k < paths_; ++k) {
            const Scalar signal = products_[0][k], constant = products_[1][k];
            explained += signal.power(), rest -= constant.power();
            overlap = overlap.plus(signal, constant.conj());
            shares[k] = explained + overlap.power() / std::max(rest, 1e-3f);
        }
        for (int k = 0; k < paths_; k += lanes)
            S::store(shares + k,
                     evidence(S::load(shares + k), S::ramp() + float(k + 1), length_ - 1));
        trial.paths = std::max_element(shares, shares + paths_) - shares + 1;
        trial.evidence = shares[trial.paths - 1];
    }

    // Echoes bias a correlation's peak, but not the minimum of the power that paths leave.
    Trial refined(Trial trial) {
        const double step = 1. / (8 * length_);
        const auto left = [&](double shift) {
            Trial other = trial;
            other.frequency += shift;
            weigh(other);
            return std::exp(double(trial.evidence - other.evidence) / length_);
        };
        const double below = left(-step), above = left(step);
        const double shift = (below - above) / std::max(2 * (below + above) - 4, 1e-9);
        trial.frequency += step * std::clamp(shift, -1., 1.);
        return trial;
    }

    // Modified Gram-Schmidt: takes these columns out of x, and returns the energy that is left.
    double project_out(int first, int stop, const double* energies, View<Wide> x,
                       WideScalar* weights = nullptr) const {
        for (int k = first; k < stop; ++k) {
            const WideScalar weight = columns_[k].conj_dot(x, length_).scaled(1 / energies[k]);
            x.add(columns_[k], -weight, length_);
            if (weights)
                weights[k] = weight;
        }
        return x.inner(x, length_) + 1e-12;
    }

    PathFit settle(const Trial& trial) const {
        PathFit found{trial.row, trial.at, 0, trial.frequency, trial.inverted, trial.paths};
        const bool patterned = std::count(t_.word.begin(), t_.word.end(), 0);
        for (int round = 0, moved = 0; round < 2; ++round) {
            const int strongest = fit(found, moved);
            found.start += strongest * t_.sps, moved += strongest;
            // Off the strongest path, the window leaves out one end of a sync word.
            if (!strongest || !patterned)
                break;
        }
        return found;
    }

    // Least squares, with each delay less `moved`. Returns the delay of the strongest path.
    int fit(PathFit& found, int moved) const {
        // The columns are the paths, DC and past samples; x; and then DC and past samples again.
        const int paths = found.paths, order = t_.order, last = paths + 1 + order;
        const View<Wide> x = columns_[last], again = columns_[last + order + 2];
        const View<Wide> tone = columns_[2 * most_columns - 1];
        fill_rotors<double>(tone, 0, two_pi * found.frequency,
                            (length_ + most_lanes - 1) / most_lanes * most_lanes);
        bool real = true;
        for (int n = 0; n < length_; ++n) {
            for (int k = 0; k < paths; ++k) {
                const WideScalar value = symbol(n - delay(k) + moved);
                columns_[k].set(n, (found.inverted ? value.conj() : value) * tone[n]);
            }
            columns_[paths].set(n, {1});
            for (int k = 0; k <= order; ++k) {
                const int at = std::clamp(found.start + (n + k - order) * t_.sps, 0, count_ - 1);
                const Wide value = samples_[found.row * count_ + at];
                columns_[paths + 1 + k].set(n, Simd<Wide>::from_sample(value));
                real &= value.imag() == 0;
            }
        }
        for (int k = paths; k <= last; ++k)
            columns_[k + order + 2].copy(columns_[k], length_);

        double energies[2 * most_columns];
        WideScalar upper[most_columns][most_columns], channel[most_columns];
        for (int k = 0; k < last; ++k)
            energies[k] = project_out(0, k, energies, columns_[k], upper[k]);
        project_out(0, paths + 1, energies, x, channel);
        for (int k = paths; k >= 0; --k)
            for (int j = 0; j < k; ++j)
                channel[j] = channel[j] - upper[k][j] * channel[k];

        const auto [mean, gain] = levels_[found.row];
        found.offset = mean + Simd<Wide>::to_sample(channel[paths]) / gain;

        int strongest = 0;
        double total = 0, unknown = 0;
        for (int k = 0; k < paths; ++k) {
            strongest = channel[k].power() > channel[strongest].power() ? k : strongest;
            total += channel[k].power();
            unknown += channel[k].power() * std::max(moved - delay(k), 0) / length_;
        }
        found.early = 0;
        for (int k = 0; k < paths; ++k)
            if (channel[k].power() >= tuning::WEAKEST_PATH * total)
                found.early = std::max(found.early, delay(strongest) - delay(k));

        const int word = std::count(t_.word.begin(), t_.word.end(), 1);
        double errors[2] = {}, powers[2] = {};
        for (int n = 0; n < length_; ++n) {
            // Early paths bring unknown symbols into the last sample.
            const double excused = n == length_ - 1 && paths < word && word < length_ ? unknown : 0;
            errors[t_.word[n]] += std::max(0., x[n].power() - 2 * excused);
            powers[t_.word[n]] += (again[n] - channel[paths]).power();
        }
        found.pattern_error = errors[0], found.word_error = errors[1],
        found.word_energy = powers[1];
        found.noise = (errors[0] + errors[1]) / (powers[0] + powers[1] + 1e-30) * length_ /
                      (length_ - paths - 1);

        const double with_paths = project_out(paths + 1, last, energies, x);
        for (int k = last + 1; k <= last + order + 2; ++k)
            energies[k] = project_out(last + 1, k, energies, columns_[k]);
        const Vector share = S::splat(1 - with_paths / energies[last + order + 2]);
        found.evidence = evidence(share, S::splat(paths), length_ - order - 1)[0] / (1 + real);
        return delay(strongest) - moved;
    }

    const Training t_;
    const int length_, paths_, carriers_; // those from zero up
    Array<Sample> symbols_;
    Columns<Sample> tones_, basis_, work_, products_, shares_, gains_;
    Columns<Wide> columns_;
    int count_ = 0, pitch_ = 0;
    std::vector<Wide> samples_;
    std::vector<std::pair<Wide, double>> levels_; // the mean and the gain that centred each row
    std::vector<float> phases_;
    std::vector<Trial> trials_;
};

} // namespace
} // namespace pucg
