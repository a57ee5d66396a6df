// Adds a block's Σ conj(u) u^T to a matrix in O(N² + N·count) by the shift structure of u.
//
// Within a line of stride s, u(n)[i] = u(n-1)[i-s]. So for i and j past the first s entries of
// their lines (the heads), the block's sum D obeys
//     D[i, j] = D[i-s, j-s] + conj(first[i]) first[j] - conj(last[i-s]) last[j-s],
// with `first` and `last` the block's first and last regressors. Only the head columns are summed
// over time. The identity involves no earlier block, so blocks may be dropped freely.
#pragma once

#include "adapt/lines.hpp"
#include "simd/matrix.hpp"

namespace pucg {
namespace {

template <class Sample>
class Covariance {
    PUCG_TYPES(Sample);

public:
    explicit Covariance(const Lines<Sample>& lines)
        : size_(lines.taps), forward_(lines.forward.taps),
          stride_(std::min(lines.forward.stride, forward_)),
          heads_(stride_ + (lines.feedback.taps > 0)), pitch_(S::padded(size_ + stride_) + lanes),
          head_columns_(heads_ * pitch_), columns_((2 * stride_ + 1) * pitch_), first_(size_),
          leaving_(size_), before_(size_ + stride_ + lanes) {}

    // Sums the head columns and the block's gradient, and returns its energy for each forward tap.
    Real take(const Block<Sample>& block, View<Sample> gradient) {
        const Lines<Sample>& lines = block.lines;
        if (block.count == 1) {
            for (int i = 0; i < size_; i += lanes)
                gradient.store(i, block.u.load(i).conj() * block.errors[0]);
            return block.u.energy(forward_) / Real(forward_);
        }
        // A few at a time, which share the loads of the regressors.
        Correlation<Sample> jobs[3] = {block.with_errors(gradient)};
        for (int h = 0, waiting = 1; h < heads_; ++h) {
            jobs[waiting++] = {h < stride_ ? lines.forward.slice() + h : lines.decisions(0),
                               h < stride_ ? lines.forward.stride : 1, head(h)};
            if (waiting == 3)
                lines.template correlate<3>(block.count, jobs), waiting = 0;
            else if (h + 1 == heads_ && waiting == 2)
                lines.template correlate<2>(block.count, jobs);
            else if (h + 1 == heads_)
                lines.template correlate<1>(block.count, jobs);
        }
        Real energy = 0;
        for (int h = 0; h < stride_; ++h)
            energy += head(h)[h].re;
        return energy / Real(stride_);
    }

    // matrix = decay * matrix + weight * D, after `take`.
    void add(const Block<Sample>& block, Real decay, Real weight, Matrix<Sample>& matrix) {
        const Lines<Sample>& lines = block.lines;
        if (block.count == 1) {
            matrix.scale(decay);
            return matrix.add_outer(block.u, block.u, weight, matrix.all());
        }
        lines.gather(block.count - 1, first_);
        // before[i] = last[i-s]: what the regressor after the block would hold.
        lines.gather(0, before_ + stride_);
        for (int i = forward_ + 1; i < size_; ++i)
            before_.set(i, lines.decisions(0)[i - forward_ - 1]);

        if (lines.forward.stride == 1)
            return add_by_rows(decay, weight, matrix);
        // Columns are made in a ring, each from the one a stride earlier.
        int slot = 0, earlier_slot = stride_;
        for (int j = 0; j < size_; ++j) {
            const View<Sample> column = ring(slot);
            if (j < stride_ || j == forward_) {
                column.assign(head(std::min(j, stride_)), 1, size_);
            } else {
                const int last_slot = (slot ? slot : 2 * stride_) - 1;
                derive(j, ring(j < forward_ ? earlier_slot : last_slot), column);
            }
            const auto target = matrix.column(j);
            for (int i = 0; i < size_; i += lanes)
                target.store(i, target.load(i).scaled(decay) +
                                    column.load(i).where(S::first(size_ - i)).scaled(weight));
            slot = slot + 1 == 2 * stride_ ? 0 : slot + 1;
            earlier_slot = earlier_slot + 1 == 2 * stride_ ? 0 : earlier_slot + 1;
        }
    }

private:
    View<Sample> head(int h) const { return head_columns_ + h * pitch_; }
    View<Sample> ring(int slot) const { return columns_ + (slot + 1) * pitch_; }

    // With a stride of one, a vector of rows can stay in registers from each column to the next.
    void add_by_rows(Real decay, Real weight, Matrix<Sample>& matrix) {
        // The row above the vector, one column earlier.
        const View<Sample> above = ring(0), first = first_, before = before_, top = head(0);
        for (int j = 0; j < size_; j += lanes)
            above.store(
                j, top.load(j).conj() -
                       (first.load(j) * first[0].conj()).plus(before.load(j), -before[0].conj()));
        // The weight goes into the left factors.
        const View<Sample> entering = ring(1), leaving = leaving_;
        for (int i = 0; i < size_; i += lanes) {
            entering.store(i, first.load(i).conj().scaled(weight));
            leaving.store(i, before.load(i).conj().scaled(-weight));
            above.store(i, above.load(i).scaled(weight));
        }
        for_strips<vector_bytes == 64 || !S::complex ? 4 : 2>(
            S::padded(size_) / lanes, [&](auto strip, int start) PUCG_LAMBDA {
                constexpr int width = strip;
                const int i = start * lanes, size = size_, forward = forward_;
                const bool last = i + width * lanes >= size;
                const auto used = S::first(size - i - (width - 1) * lanes);
                const bool crossed = forward < size && i <= forward && forward < i + width * lanes;
                Pack rows[width];
                for (int j = 0; j < size; ++j) {
                    const Pack carried = S::splat(above[j]);
                    const Scalar in = first[j], out = before[j];
                    if (!last)
                        above.set(j,
                                  {rows[width - 1].re[lanes - 1], rows[width - 1].im[lanes - 1]});
                    PUCG_UNROLL
                    for (int v = width - 1; v >= 0; --v) {
                        const Pack higher = v ? rows[v - 1] : carried;
                        const Pack shifted{S::template pick<lanes - 1, 1>(higher.re, rows[v].re),
                                           S::template pick<lanes - 1, 1>(higher.im, rows[v].im)};
                        const int at = i + v * lanes;
                        rows[v] = shifted + (entering.load(at) * in).plus(leaving.load(at), out);
                    }
                    if (__builtin_expect(crossed || j == 0 || j == forward, 0)) {
                        PUCG_UNROLL
                        for (int v = 0; v < width; ++v) {
                            const int at = i + v * lanes;
                            rows[v] = j == 0 || j == forward
                                          ? head(j > 0).load(at).scaled(weight)
                                          : S::splat(head(1)[j].conj().scaled(weight))
                                                .where(S::ramp() == Real(forward - at), rows[v]);
                        }
                    }
                    const auto target = matrix.column(j, start);
                    PUCG_UNROLL
                    for (int v = 0; v < width; ++v)
                        target.store(v * lanes,
                                     target.load(v * lanes).scaled(decay) +
                                         (v == width - 1 ? rows[v].where(used) : rows[v]));
                }
            });
    }

    PUCG_INLINE void derive(int j, View<Sample> earlier, View<Sample> column) const {
        const Scalar entering = first_[j], leaving = -before_[j];
        const bool two_lines = forward_ < size_;
        for (int i = 0; i < size_; i += lanes) {
            Pack value = earlier.load(i - stride_);
            if (two_lines)
                value = value.where(S::first(forward_ - i), earlier.load(i - 1));
            value =
                value + (first_.load(i).conj() * entering).plus(before_.load(i).conj(), leaving);
            // Head rows mirror the head columns.
            for (int h = i; h < std::min(stride_, i + lanes); ++h)
                value = with_lane(value, h - i, head(h)[j].conj());
            if (two_lines)
                value = with_lane(value, forward_ - i, head(stride_)[j].conj());
            column.store(i, value);
        }
    }

    static PUCG_INLINE Pack with_lane(Pack pack, int lane, Scalar value) {
        return pack.where(S::ramp() != Real(lane), {S::splat(value.re), S::splat(value.im)});
    }

    const int size_, forward_, stride_, heads_, pitch_;
    Array<Sample> head_columns_, columns_, first_, leaving_, before_;
};

} // namespace
} // namespace pucg
