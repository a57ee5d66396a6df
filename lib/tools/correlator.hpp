// A bank of correlators by fast convolution, each measured against the power that it sees.
#pragma once

#include "simd/fft.hpp"
#include "tuning.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class CorrelatorLoop final : public Correlator {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);

public:
    explicit CorrelatorLoop(const Bank& bank)
        : bank_(bank), rows_(int(bank.templates.size()) / bank.length),
          span_((bank.length - 1) * bank.sps) {
        for (int row = 0; row < rows_; ++row) {
            const Sample* const own = &bank.templates[row * bank.length];
            const Sample* const before = row ? own - bank.length : own;
            Gains energies{tuning::LEAST_ENERGY, tuning::LEAST_ENERGY};
            for (int k = 0; k < bank.length; ++k)
                energies.own += std::norm(own[k]), energies.sum += std::norm(own[k] + before[k]);
            gains_.push_back({1 / energies.own, 1 / energies.sum});
        }
    }

    // Overlap-save, in blocks that stay in the cache and spend under a quarter on the overlap.
    void run(const Sample* input, int count, float* scores) override {
        [[maybe_unused]] const FlushDenormals flush;
        const int overlap = span_ + (bank_.paths - 1) * bank_.sps;
        const int size = 1 << (32 - __builtin_clz(std::max(4 * overlap, 511)));
        for (int at = 0; at + overlap < count; at += size - overlap)
            score_block(input + at, std::min(size, count - at), scores + at);
    }

private:
    // One over the energy of a template, and of its sum with the one before.
    struct Gains {
        float own, sum;
    };

    void score_block(const Sample* input, int count, float* scores) {
        const Plan& plan = plan_for(count);
        const Signal<Sample> x = plan.work[0];
        const int positions = count - span_, scored = positions - (bank_.paths - 1) * bank_.sps;
        take(input, count, x);
        const float* const per_energy = measure(plan, count);
        x.forward(plan.transform);
        // Both have room for a last whole vector, which the caller's arrays lack.
        float *const share = plan.work[2].parts, *const best = share + x.bins + most_lanes;
        std::fill_n(best, S::padded(positions), 0.f);
        const bool adjacent = bank_.sps == 1 && bank_.paths == 8;
        for (int row = 0; row < rows_; ++row) {
            const Signal<Sample> spectrum = plan.spectra[row], product = plan.work[4 + row % 2];
            product.fill([&](int i) PUCG_LAMBDA { return x[i] * spectrum[i]; });
            product.inverse(plan.transform);
            const View<Sample> own = product.time();
            const View<Sample> before = row ? plan.work[5 - row % 2].time() : own;
            const auto gather = [&](float gain, auto correlations) PUCG_LAMBDA {
                const auto shares = [&](int i) PUCG_LAMBDA {
                    return correlations(i).power() * S::load(per_energy + i);
                };
                if (adjacent)
                    return gather_eight(shares, gain, best, positions);
                for (int i = 0; i < positions; i += lanes)
                    S::store(share + i, shares(i) * gain);
                gather_paths(share, best, scored);
            };
            gather(gains_[row].own, [&](int i) PUCG_LAMBDA { return own.load(i); });
            gather(gains_[row].sum,
                   [&](int i) PUCG_LAMBDA { return own.load(i) + before.load(i); });
        }
        std::copy_n(adjacent ? best + 7 : best, scored, scores);
    }

    struct Plan {
        Plan(int rows, int size) : transform(size), spectra(rows, size), work(6, size) {}
        Transform<float> transform;
        Signals<Sample> spectra, work;
    };

    const Plan& plan_for(int count) {
        const int order = 32 - __builtin_clz(std::max(count, 32) - 1), size = 1 << order;
        if (!plans_[order]) {
            plans_[order] = std::make_unique<Plan>(rows_, size);
            for (int row = 0; row < rows_; ++row) {
                const Signal<Sample> reversed = plans_[order]->spectra[row];
                for (int k = 0; k < bank_.length; ++k) {
                    const Scalar symbol = S::from_sample(bank_.templates[row * bank_.length + k]);
                    // Negative times wrap round with a factor of -j, and keep the loads aligned.
                    const Scalar factor = k ? Scalar{0, -1.f / size} : Scalar{1.f / size, 0};
                    reversed.time().set((size - k * bank_.sps) % size, symbol.conj() * factor);
                }
                reversed.forward(plans_[order]->transform);
            }
        }
        return *plans_[order];
    }

    // With no mean, and scaled so that the largest part is one.
    static void take(const Sample* input, int count, Signal<Sample> to) {
        const Pack means = S::splat(S::mean(input, count));
        const View<Sample> x = to.time();
        Vector largest{};
        to.clear();
        S::for_vectors(count, [&](std::size_t at, int some) PUCG_LAMBDA {
            const Pack value = (S::read(input + at, some) - means).where(S::first(some));
            x.store(at, value);
            largest = S::larger(
                largest, S::larger(S::larger(value.re, -value.re), S::larger(value.im, -value.im)));
        });
        const float peak = S::largest(largest);
        x.assign(x, peak > 0 ? 1 / peak : 1, count);
    }

    // One over the energy about the mean, at each position of work[0]. The result is in work[3].
    const float* measure(const Plan& plan, int count) const {
        const View<Sample> x = plan.work[0].time(), sums = plan.work[2].time();
        float *const scratch = plan.work[1].parts, *const energy = plan.work[3].parts;
        running_sums([&](int i) PUCG_LAMBDA { return x.load(i).re; }, count, scratch, sums.re);
        running_sums([&](int i) PUCG_LAMBDA { return x.load(i).im; }, count, scratch, sums.im);
        running_sums([&](int i) PUCG_LAMBDA { return x.load(i).power(); }, count, scratch, energy);
        constexpr float gain = 1 + tuning::ENERGY_MARGIN, least = tuning::LEAST_ENERGY;
        for (int i = 0; i < count - span_; i += lanes)
            S::store(energy + i, 1 / (S::load(energy + i) * gain -
                                      sums.load(i).power() * (1.f / bank_.length) + least));
        return energy;
    }

    // Over a template's symbols. By doubling, since a difference of totals would lose a weak signal
    // after a strong one.
    template <class Values>
    PUCG_INLINE void running_sums(Values values, int count, float* partial, float* sums) const {
        const int positions = count - span_;
        for (int i = 0; i < count; i += lanes)
            S::store(partial + i, values(i));
        std::fill_n(sums, S::padded(positions), 0.f);
        for (int width = 1, done = 0;; width *= 2) {
            if (bank_.length & width) {
                for (int i = 0, from = done * bank_.sps; i < positions; i += lanes)
                    S::store(sums + i, S::load(sums + i) + S::load(partial + from + i));
                if ((done += width) == bank_.length)
                    return;
            }
            const int distance = width * bank_.sps;
            count -= distance;
            for (int i = 0; i < count; i += lanes)
                S::store(partial + i, S::load(partial + i) + S::load(partial + i + distance));
        }
    }

    // The usual case, by doubling in registers. Each sum lands on its last path.
    template <class Shares>
    static PUCG_INLINE void gather_eight(Shares shares, float gain, float* best, int count) {
        Vector ones{}, twos{}, fours{};
        for (int i = 0; i < count; i += lanes) {
            const Vector one = shares(i), two = one + S::template pick<lanes - 1, 1>(ones, one);
            const Vector four = two + S::template pick<lanes - 2, 1>(twos, two);
            const Vector eight = four + S::template pick<lanes - 4, 1>(fours, four);
            S::store(best + i, S::larger(eight * gain, S::load(best + i)));
            ones = one, twos = two, fours = four;
        }
    }

    PUCG_INLINE void gather_paths(const float* share, float* best, int count) const {
        const int sps = bank_.sps, end = bank_.paths * sps;
        for_strips<4>(S::padded(count) / lanes, [&](auto width, int first) PUCG_LAMBDA {
            constexpr int vectors = decltype(width)::value;
            Vector sums[vectors] = {};
            for (int lag = 0; lag < end; lag += sps) {
                PUCG_UNROLL
                for (int v = 0; v < vectors; ++v)
                    sums[v] += S::load(share + (first + v) * lanes + lag);
            }
            PUCG_UNROLL
            for (int v = 0; v < vectors; ++v) {
                float* const to = best + (first + v) * lanes;
                S::store(to, S::larger(sums[v], S::load(to)));
            }
        });
    }

    const Bank bank_;
    const int rows_, span_;
    std::vector<Gains> gains_;
    std::unique_ptr<Plan> plans_[32]; // by the logarithm of their size
};

} // namespace
} // namespace pucg
