// pucg/models.hpp for Python. pucg.engine.models describes it.
#pragma once

#include "binding/arrays.hpp"

#include <pucg/models.hpp>

namespace {

class BoundBasis {
    using Sample = pucg::Basis::Sample;

public:
    BoundBasis(const std::vector<std::vector<std::tuple<int, float, int>>>& products,
               py::handle pulse, float ceiling)
        : size_(products.size()) {
        pucg::Terms terms{{}, to_vector<float>(pulse), ceiling};
        for (const auto& product : products) {
            terms.products.emplace_back();
            for (const auto& [kind, value, position] : product)
                terms.products.back().push_back({pucg::Factor::Kind(kind), value, position});
        }
        loop_ = pucg::make_basis(terms);
    }

    void evaluate(const py::array& x, const py::array& coefficients, const py::array& y) {
        const std::size_t count = y.size();
        const Sample* input = items<Sample>(x, 0, count + loop_->reach());
        const Sample* weights = items<Sample>(coefficients, 0, size_);
        Sample* output = items<Sample>(y, 0, count);
        const py::gil_scoped_release release;
        loop_->evaluate(input, weights, output, count);
    }

    py::array correlate(const py::array& x, const py::array& d) {
        const std::size_t count = d.size();
        const Sample* input = items<Sample>(x, 0, count + loop_->reach());
        const Sample* desired = items<Sample>(d, 0, count);
        Array<std::complex<double>> gram({size_ + 1, size_ + 1});
        auto* const sums = gram.mutable_data();
        {
            const py::gil_scoped_release release;
            loop_->correlate(input, desired, sums, count);
        }
        return gram;
    }

    auto follow(std::complex<double> gain, double frequency, double step, const py::array& plain,
                const py::array& d, const py::array& y, const py::array& error) const {
        const std::size_t count = plain.size();
        pucg::GainLoop state{gain, frequency, step};
        loop_->follow(state, items<Sample>(plain, 0, count), items<Sample>(d, 0, count),
                      items<Sample>(y, 0, count), items<Sample>(error, 0, count), count);
        return std::pair(state.gain, state.frequency);
    }

private:
    std::size_t size_;
    std::unique_ptr<pucg::Basis> loop_;
};

void bind_models(py::module_& module) {
    py::class_<BoundBasis>(module, "Basis")
        .def(py::init<const std::vector<std::vector<std::tuple<int, float, int>>>&, py::handle,
                      float>())
        .def("evaluate", &BoundBasis::evaluate)
        .def("correlate", &BoundBasis::correlate)
        .def("follow", &BoundBasis::follow);
}

} // namespace
