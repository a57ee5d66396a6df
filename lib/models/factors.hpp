// The factors of a model's terms, for one tile of outputs at a time.
#pragma once

#include "simd/arrays.hpp"

#include <pucg/models.hpp>

#include <deque>
#include <map>
#include <tuple>

namespace pucg {
namespace {

// Outputs worked on together: few enough for their factors to stay in the L1 cache.
constexpr int tile = 256;

// Each distinct function is computed once along a stretch of v, and terms read it at their own
// shifts. Positions far apart, as the paths of a sparse channel are, get stretches of their own.
class Factors {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);

public:
    struct Operand {
        View<Sample> values;
        bool real;
    };

    explicit Factors(const Terms& terms)
        : pulse_(terms.pulse), ceiling_(terms.ceiling), input_(longest + int(terms.pulse.size())) {
        std::map<int, Stretch*> stretch_at;
        for (const auto& product : terms.products)
            for (const Factor& factor : product)
                stretch_at[factor.position] = nullptr;
        for (auto& [position, stretch] : stretch_at) {
            if (stretches_.empty() || position - stretches_.back().first > widest)
                stretches_.emplace_back().first = position;
            stretch = &stretches_.back();
            stretch->spread = position - stretch->first;
            reach_ = position + pulse_.size() - 1;
        }
        for (const auto& product : terms.products) {
            auto& operands = products_.emplace_back();
            for (const Factor& factor : product) {
                Stretch& stretch = *stretch_at[factor.position];
                const bool real = factor.kind >= Factor::power;
                const Function function{factor.kind, factor.value, !real && operands.empty()};
                const View<Sample> row = stretch.rows.try_emplace(function, longest).first->second;
                operands.push_back({row + (factor.position - stretch.first), real});
            }
        }
    }

    std::size_t reach() const { return reach_; }
    int size() const { return int(products_.size()); }

    // For `count` outputs, at most a tile.
    void load(const Sample* x, int count) {
        for (Stretch& stretch : stretches_) {
            const int length = count + stretch.spread, width = int(pulse_.size());
            S::for_vectors(length + width - 1, [&](std::size_t at, int some) PUCG_LAMBDA {
                const Pack values = S::read(x + stretch.first + at, some);
                input_.store(at, values.where(values.power() < 1e30f));
            });
            for_strips<4>(S::padded(length) / lanes, [&](auto vectors, int first) PUCG_LAMBDA {
                interpolate<vectors>(first * lanes);
            });
            for (auto& [function, row] : stretch.rows)
                fill(function, row, length);
        }
    }

    // Width vectors of a term's values, from output `at` of the tile.
    template <int Width>
    PUCG_INLINE void term(int index, int at, Pack (&values)[Width]) const {
        const auto& operands = products_[index];
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v)
            values[v] =
                operands.empty() ? Pack{S::splat(1.f)} : operands[0].values.load(at + v * lanes);
        for (std::size_t k = 1; k < operands.size(); ++k) {
            const View<Sample> factor = operands[k].values + at;
            if (operands[k].real) {
                PUCG_UNROLL
                for (int v = 0; v < Width; ++v)
                    values[v] = values[v].scaled(S::load(factor.re + v * lanes));
            } else {
                PUCG_UNROLL
                for (int v = 0; v < Width; ++v)
                    values[v] = values[v] * factor.load(v * lanes);
            }
        }
    }

private:
    static constexpr int widest = 64, longest = tile + widest + most_lanes;
    using Function = std::tuple<Factor::Kind, float, bool>; // kind, value, and whether it leads
    struct Stretch {
        int first = 0, spread = 0;
        std::map<Function, Array<Sample>> rows;
    };

    template <int Width>
    PUCG_INLINE void interpolate(int at) {
        Pack sums[Width];
        for (std::size_t j = 0; j < pulse_.size(); ++j) {
            PUCG_UNROLL
            for (int v = 0; v < Width; ++v)
                sums[v] = sums[v] + input_.load(at + v * lanes + j).scaled(pulse_[j]);
        }
        PUCG_UNROLL
        for (int v = 0; v < Width; ++v) {
            samples_.store(at + v * lanes, sums[v]);
            const Vector amplitude = S::root(sums[v].power());
            S::store(&amplitudes_[at + v * lanes], amplitude);
        }
    }

    void fill(Function function, View<Sample> row, int length) const {
        const auto [kind, value, leads] = function;
        const Vector limit = S::splat(leads ? ceiling_ : 1.f);
        for (int at = 0; at < length; at += lanes) {
            const Vector amplitude = S::load(&amplitudes_[at]);
            const Vector held = amplitude > limit ? limit : amplitude;
            if (kind == Factor::ramp) {
                S::store(row.re + at, S::larger(held - value, Vector{}));
            } else if (kind == Factor::power) {
                Vector product = S::splat(1.f);
                for (int k = int(value); k > 0; --k)
                    product *= held;
                S::store(row.re + at, product);
            } else {
                const Pack v = samples_.load(at).scaled(limit / S::larger(amplitude, limit));
                row.store(at, kind == Factor::conjugate ? v.conj() : v);
            }
        }
    }

    std::vector<float> pulse_;
    float ceiling_;
    Array<Sample> input_, samples_{longest};
    Buffer<float> amplitudes_{longest};
    std::deque<Stretch> stretches_;
    std::vector<std::vector<Operand>> products_;
    std::size_t reach_ = 0;
};

} // namespace
} // namespace pucg
