// Normalised LMS: the step is along û, and normalised by the whole of u.
#pragma once

#include "adapt/learner.hpp"

namespace pucg {
namespace {

template <class Sample>
class Nlms : public SampleLearner<Sample, Nlms<Sample>> {
    PUCG_TYPES(Sample);

public:
    using SampleLearner<Sample, Nlms>::SampleLearner;

    void start(const Block<Sample>&, Real, View<Sample>) {}
    void archive_statistics(Archive&) {}

    PUCG_INLINE void update(const Block<Sample>& block, View<Sample> u, View<Sample> w) {
        const Real energy = std::max(block.u.inner(block.u, this->size_), Real(block.least_energy));
        const Scalar step =
            block.errors[0].scaled(energy > 0 ? Real(this->settings_.step) / energy : 0);
        for (int i = 0; i < this->size_; i += lanes)
            w.store(i, w.load(i).plus(u.load(i).conj(), step));
    }
};

template <>
struct LearnerEntry<int(Method::nlms)> : Enter<Nlms> {};

} // namespace
} // namespace pucg
