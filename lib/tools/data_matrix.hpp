// Products with a filter's data matrix, which is never formed: each column is a run of one phase
// of one input.
#pragma once

#include "simd/arrays.hpp"

#include <pucg/tools.hpp>

namespace pucg {
namespace {

class DataMatrixLoop final : public DataMatrix {
    using Sample = std::complex<float>;
    PUCG_TYPES(Sample);
    // Rows at a time: they stay in the cache, and their sums are short enough for single precision.
    static constexpr int chunk = 1024, width = 4;

public:
    DataMatrixLoop(const Sample* input, const Shape& shape)
        : shape_(shape), size_(shape.inputs * shape.taps),
          pitch_(shape.rows + shape.taps / shape.sps + (width + 1) * most_lanes),
          phases_(shape.inputs * shape.sps * pitch_), values_(chunk) {
        const int length = shape.length(), sps = shape.sps;
        for (int k = 0; k < shape.inputs * sps; ++k)
            for (int n = k % sps, to = k * pitch_; n < length; n += sps)
                phases_.set(to++, S::from_sample(input[std::size_t(k / sps) * length + n]));
        for (int k = 0; k < size_; ++k) {
            const int first = shape.taps - 1 - k % shape.taps;
            columns_.push_back(phases_ +
                               ((k / shape.taps * sps + first % sps) * pitch_ + first / sps));
        }
    }

    void times(const Sample* taps, Sample* outputs) override {
        for_chunks([&](int first, int count) {
            filter(taps, first, count);
            S::for_vectors(count, [&](std::size_t i, int some) PUCG_LAMBDA {
                S::write(outputs + first + i, values_.load(i), some);
            });
        });
    }

    void correlate(const Sample* values, std::complex<double>* sums) override {
        correlate_with(sums, [&](int first, int count) {
            S::for_vectors(count, [&](std::size_t i, int some) PUCG_LAMBDA {
                values_.store(i, S::read(values + first + i, some));
            });
        });
    }

    double cumulant(const Sample* taps, std::complex<double>* sums) override {
        Vector fourths{};
        correlate_with(sums, [&](int first, int count) {
            filter(taps, first, count);
            for (int i = 0; i < count; i += lanes) {
                const Pack y = values_.load(i).where(S::first(count - i));
                fourths += y.power() * y.power();
                values_.store(i, y.scaled(y.power() - 2));
            }
        });
        return S::total(fourths);
    }

    // A column's products follow from those of the column one output older, but for its two ends.
    void gram(std::complex<double>* products) override {
        const auto is_oldest = [&](int k) { return k % shape_.taps + shape_.sps >= shape_.taps; };
        const auto at = [&](int a, int b) -> auto& { return products[a * size_ + b]; };
        for (int a = 0; a < size_; ++a) {
            if (!is_oldest(a))
                continue;
            correlate_with(&at(a, 0),
                           [&](int first, int count) { values_.copy(columns_[a] + first, count); });
            for (int b = 0; b < size_; ++b)
                at(a, b) = std::conj(at(a, b));
        }
        const int last = shape_.rows - 1, sps = shape_.sps;
        for (int a = size_ - 1; a >= 0; --a)
            for (int b = 0; b < size_ && !is_oldest(a); ++b) {
                if (is_oldest(b)) {
                    at(a, b) = std::conj(at(b, a));
                    continue;
                }
                const auto ends = columns_[a][last].wide().conj() * columns_[b][last].wide() -
                                  columns_[a + sps][0].wide().conj() * columns_[b + sps][0].wide();
                at(a, b) = at(a + sps, b + sps) + std::complex<double>(ends.re, ends.im);
            }
    }

private:
    template <class Body>
    PUCG_INLINE void for_chunks(Body body) {
        [[maybe_unused]] const FlushDenormals flush;
        for (int first = 0; first < shape_.rows; first += chunk)
            body(first, std::min(chunk, shape_.rows - first));
    }

    void filter(const Sample* taps, int first, int count) {
        for (int i = 0; i < count; i += width * lanes) {
            Sums<Sample, width> sums;
            for (int k = 0; k < size_; ++k) {
                const View<Sample> column = columns_[k] + (first + i);
                sums.add([&](int v) PUCG_LAMBDA { return column.load(v * lanes); },
                         S::from_sample(taps[k]));
            }
            PUCG_UNROLL
            for (int v = 0; v < width; ++v)
                values_.store(i + v * lanes, sums[v]);
        }
    }

    // `fill` puts a chunk in `values_`, with zeros to the end of its last vector.
    template <class Fill>
    PUCG_INLINE void correlate_with(std::complex<double>* sums, Fill fill) {
        std::fill_n(sums, size_, 0);
        for_chunks([&](int first, int count) PUCG_LAMBDA {
            fill(first, count);
            add_correlations(first, count, sums);
        });
    }
    void add_correlations(int first, int count, std::complex<double>* sums) const {
        for (int k = 0; k < size_; k += 2) {
            const View<Sample> even = columns_[k] + first,
                               odd = columns_[std::min(k + 1, size_ - 1)] + first;
            typename S::Sum pair[2];
            for (int i = 0; i < count; i += lanes) {
                const Pack value = values_.load(i);
                pair[0].add(even.load(i), value), pair[1].add(odd.load(i), value);
            }
            sums[k] += S::to_sample(S::total(pair[0].first_conjugated()));
            if (k + 1 < size_)
                sums[k + 1] += S::to_sample(S::total(pair[1].first_conjugated()));
        }
    }

    const Shape shape_;
    const int size_, pitch_;
    Array<Sample> phases_, values_;
    std::vector<View<Sample>> columns_;
};

} // namespace
} // namespace pucg
