// Layered sum-product decoding of a quasi-cyclic LDPC code. The checks of a layer run side by side.
#pragma once

#include "simd/arrays.hpp"
#include "simd/logarithm.hpp"
#include "tuning.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class LdpcLoop final : public LdpcDecoder {
    PUCG_TYPES(float);

public:
    explicit LdpcLoop(const LdpcCode& code)
        : size_(code.size), columns_(code.columns), pitch_(code.pitch()), turns_(columns_),
          beliefs_(columns_ * 2 * (pitch_ + most_lanes)), updated_(columns_ * pitch_),
          factors_(2 * columns_ * lanes) {
        for (std::size_t at = 0; at < code.shifts.size(); ++at) {
            if (at % columns_ == 0)
                layers_.emplace_back();
            if (code.shifts[at] >= 0)
                layers_.back().push_back({int(at % columns_), code.shifts[at]});
        }
    }

    int decode(const float* soft, float* messages, int iterations, float* beliefs) override {
        [[maybe_unused]] const FlushDenormals flush;
        start(soft, messages);
        int failing = unsatisfied();
        for (; failing && iterations > 0; --iterations) {
            float* own = messages;
            for (const Layer& layer : layers_) {
                update(layer, own);
                own += layer.size() * pitch_;
            }
            failing = unsatisfied();
        }
        for (int column = 0; column < columns_; ++column)
            std::copy_n(read({column, 0}), size_, beliefs + column * size_);
        return failing;
    }

private:
    struct Edge {
        int column, shift;
    };
    using Layer = std::vector<Edge>;

    // A column's beliefs lie twice in a row, in the rotation in which they were last written, so
    // that any other rotation is contiguous.
    PUCG_INLINE float* place(int column) const {
        return &beliefs_[column * 2 * (pitch_ + most_lanes)];
    }
    PUCG_INLINE const float* read(Edge edge) const {
        const int offset = edge.shift - turns_[edge.column];
        return place(edge.column) + offset + (offset < 0 ? size_ : 0);
    }
    PUCG_INLINE void write(Edge edge, const float* values) {
        const int size = size_;
        for (float* to : {place(edge.column), place(edge.column) + size})
            for (int i = 0; i < size; i += lanes)
                S::store(to + i, S::load(values + i));
        turns_[edge.column] = edge.shift;
    }

    void start(const float* soft, const float* messages) {
        float* const sums = updated_.data();
        for (int column = 0; column < columns_; ++column) {
            std::fill(std::copy_n(soft + column * size_, size_, sums), sums + pitch_, 0.f);
            write({column, 0}, sums);
        }
        for (const Layer& layer : layers_)
            for (const Edge edge : layer) {
                const float* from = read(edge);
                for (int i = 0; i < size_; i += lanes)
                    S::store(sums + i, S::load(from + i) + S::load(messages + i));
                write(edge, sums);
                messages += pitch_;
            }
    }

    // With t = P(0) - P(1) of each bit, a check tells a bit the product of the others' t.
    void update(const Layer& layer, float* messages) {
        const int degree = int(layer.size()), pitch = pitch_;
        float *const updated = updated_.data(), *const factors = factors_.data();
        const Vector surest = S::splat(tuning::SUREST_BIT / 4.f);
        for (int i = 0; i < size_; i += lanes) {
            Vector before = S::splat(tuning::SUREST_CHECK);
            for (int k = 0; k < degree; ++k) {
                const Vector other =
                    S::load(read(layer[k]) + i) - S::load(messages + k * pitch + i);
                const Vector odds = exponential(-S::larger(-S::larger(other, -surest), -surest));
                const Vector t = (1 - odds) / (1 + odds);
                S::store(updated + k * pitch + i, other);
                S::store(factors + 2 * k * lanes, t);
                S::store(factors + (2 * k + 1) * lanes, before);
                before *= t;
            }
            Vector after = S::splat(1);
            for (int k = degree - 1; k >= 0; --k) {
                const Vector product = S::load(factors + (2 * k + 1) * lanes) * after;
                const Vector message = logarithm((1 - product) / (1 + product));
                S::store(messages + k * pitch + i, message);
                S::store(updated + k * pitch + i, S::load(updated + k * pitch + i) + message);
                after *= S::load(factors + 2 * k * lanes);
            }
        }
        for (int k = 0; k < degree; ++k)
            write(layer[k], updated + k * pitch);
    }

    // A check on a bit of which nothing is known does not count as met.
    int unsatisfied() const {
        Vector count{};
        for (const Layer& layer : layers_)
            for (int i = 0; i < size_; i += lanes) {
                FloatBits odd{}, erased{};
                for (const Edge edge : layer) {
                    const Vector belief = S::load(read(edge) + i);
                    odd ^= belief > 0, erased |= belief == 0;
                }
                count += ((odd | erased) & S::first(size_ - i)) ? S::splat(1) : Vector{};
            }
        return int(S::total(count));
    }

    const int size_, columns_, pitch_;
    std::vector<Layer> layers_;
    Buffer<int> turns_;
    Buffer<float> beliefs_, updated_, factors_;
};

} // namespace
} // namespace pucg
