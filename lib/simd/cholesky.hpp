// Solves (A + diag(loading)) x = b for a Hermitian A, by the factor L with L L^H equal to it.
#pragma once

#include "simd/matrix.hpp"

namespace pucg {
namespace {

template <class Sample>
class Cholesky {
    PUCG_TYPES(Sample);

public:
    explicit Cholesky(int size) : size_(size), lower_(size), row_(size), inverses_(size) {}

    // With a loading of ridge * levels. Returns the least pivot as a share of its level, or 0 if
    // rounding has left the matrix indefinite. A row with no level is left out.
    PUCG_OUTLINE double factor(const Matrix<Sample>& a, Real ridge, View<Real> levels) {
        double least = 1;
        for (int j = 0; j < size_; ++j) {
            const int top = j / lanes;
            for (int k = 0; k < j; ++k)
                row_.set(k, lower_.column(k, top).from(0)[j % lanes].conj());
            const auto column = lower_.column(j);
            const auto eliminate = [&](auto strip, int first) PUCG_LAMBDA {
                constexpr int width = strip;
                Sums<Sample, width> sums;
                for (int k = 0; k < j; ++k) {
                    const auto earlier = lower_.column(k, first);
                    sums.add([&](int v) PUCG_LAMBDA { return earlier.load(v * lanes); }, row_[k]);
                }
                for (int v = 0, i = first * lanes; v < width; ++v, i += lanes)
                    column.store(i, a.column(j).load(i) - sums[v]);
            };
            for_strips<S::strip>(S::padded(size_) / lanes, eliminate, top);
            const Real level = levels.re[j], pivot = lower_.at(j, j).re + ridge * level;
            const bool used = level > std::numeric_limits<Real>::min();
            if (used && !(pivot > 0))
                return 0;
            least = used ? std::min<double>(least, pivot / level) : least;
            // Only what lies below the diagonal is stored.
            const Real inverse = inverses_.re[j] = used ? 1 / std::sqrt(pivot) : 0;
            for (int i = top * lanes; i < size_; i += lanes)
                column.store(i, column.load(i).scaled(inverse).where(~S::first(j + 1 - i)));
        }
        return least;
    }

    // In place.
    PUCG_OUTLINE void solve(View<Sample> x) const {
        for (int j = 0; j < size_; ++j) {
            const Scalar value = x[j].scaled(inverses_.re[j]);
            for (int i = j - j % lanes; i < size_; i += lanes)
                x.store(i, x.load(i).plus(lower_.column(j).load(i), -value));
        }
        for (int j = size_ - 1; j >= 0; --j) {
            typename S::Sum sum;
            for (int i = j - j % lanes; i < size_; i += lanes)
                sum.add(lower_.column(j).load(i), x.load(i));
            const Real inverse = inverses_.re[j];
            x.set(j, (x[j].scaled(inverse) - S::total(sum.first_conjugated())).scaled(inverse));
        }
    }

private:
    const int size_;
    Matrix<Sample> lower_;
    Array<Sample> row_;
    Array<Real> inverses_;
};

} // namespace
} // namespace pucg
