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
          before_(size_ + stride_ + lanes) {}

    // matrix = decay * matrix + D
    void add(const Block<Sample>& block, Real decay, Matrix<Sample>& matrix) {
        const Lines<Sample>& lines = block.lines;
        for (int h = 0; h < heads_; ++h) {
            const Line<Sample>& line = h < stride_ ? lines.forward : lines.feedback;
            lines.correlate(block.count, line.slice() + (h < stride_ ? h : 0), line.stride,
                            head(h));
        }
        lines.gather(block.count - 1, first_);
        // before[i] = last[i-s]: what the regressor after the block would hold.
        lines.gather(0, before_ + stride_);
        for (int i = forward_ + 1; i < size_; ++i)
            before_.set(i, lines.feedback.slice()[i - forward_ - 1]);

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
                                    column.load(i).where(S::first(size_ - i)));
            slot = slot + 1 == 2 * stride_ ? 0 : slot + 1;
            earlier_slot = earlier_slot + 1 == 2 * stride_ ? 0 : earlier_slot + 1;
        }
    }

private:
    View<Sample> head(int h) const { return head_columns_ + h * pitch_; }
    View<Sample> ring(int slot) const { return columns_ + (slot + 1) * pitch_; }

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
    Array<Sample> head_columns_, columns_, first_, before_;
};

} // namespace
} // namespace pucg
