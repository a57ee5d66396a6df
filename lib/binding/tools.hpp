// pucg/tools.hpp for Python. pucg.engine.tools describes them.
#pragma once

#include "binding/arrays.hpp"

#include <pucg/tools.hpp>

namespace {

using Complex = std::complex<float>;

struct BoundResampler {
    explicit BoundResampler(py::handle rows)
        : loop(pucg::make_resampler(to_pulse(rows))), width(py::cast<py::array>(rows).shape(1)) {}

    void run(py::handle x, std::int64_t first, std::int64_t step, const py::array& y) const {
        const std::size_t count = y.size();
        if (first < 0 || step <= 0)
            throw py::value_error("positions must start at zero or later, and rise");
        const Complex* input =
            items<Complex>(x, 0, count ? ((first + (count - 1) * step) >> 32) + width : 0);
        Complex* output = items<Complex>(y, 0, count);
        const py::gil_scoped_release release;
        loop->run(input, first, step, output, count);
    }

    std::unique_ptr<pucg::Resampler> loop;
    std::size_t width;
};

// These calls are too short to be worth releasing the interpreter.
struct BoundMixer {
    void mix(const py::array& x, Complex offset, py::handle tone, Complex rotor,
             py::handle y) const {
        const std::size_t count = x.size();
        loop->mix(items<Complex>(x, 0, count), offset, items<Complex>(tone, 0, count), rotor,
                  items<Complex>(y, 0, count), count);
    }
    auto moments(const py::array& x) const {
        return loop->moments(items<Complex>(x, 0, 1), x.size());
    }

    std::unique_ptr<pucg::Mixer> loop = pucg::make_mixer();
};

// Each of these is short, too.
struct BoundDataMatrix {
    using Sums = Array<std::complex<double>>;

    BoundDataMatrix(const Array<Complex>& x, int taps, int sps)
        : rows(x.shape(1) < taps || sps < 1 ? 0 : (x.shape(1) - taps) / sps + 1),
          size(x.shape(0) * taps) {
        const pucg::DataMatrix::Shape shape{int(x.shape(0)), taps, sps, int(rows)};
        if (shape.length() != x.shape(1))
            throw py::value_error("the samples must end with a whole row");
        loop = pucg::make_data_matrix(x.data(), shape);
    }

    Array<Complex> times(const Array<Complex>& taps) {
        Array<Complex> y(rows);
        loop->times(items<Complex>(taps, 0, size), y.mutable_data());
        return y;
    }
    Sums correlate(const Array<Complex>& values) {
        Sums sums(size);
        loop->correlate(items<Complex>(values, 0, rows), sums.mutable_data());
        return sums;
    }
    std::pair<Sums, double> cumulant(const Array<Complex>& taps) {
        Sums sums(size);
        return {sums, loop->cumulant(items<Complex>(taps, 0, size), sums.mutable_data())};
    }
    Sums gram() {
        Sums products({size, size});
        loop->gram(products.mutable_data());
        return products;
    }

    py::ssize_t rows, size;
    std::unique_ptr<pucg::DataMatrix> loop;
};

struct BoundCorrelator {
    BoundCorrelator(const py::array& templates, int sps, int paths)
        : loop(pucg::make_correlator(
              {to_vector<Complex>(templates), int(templates.shape(1)), sps, paths})),
          reach((templates.shape(1) + paths - 2) * sps) {}

    Array<float> run(const py::array& x) {
        const Complex* input = items<Complex>(x, 0, reach + 1);
        const py::ssize_t count = x.size();
        Array<float> scores(count - reach);
        float* const to_scores = scores.mutable_data();
        {
            const py::gil_scoped_release release;
            loop->run(input, int(count), to_scores);
        }
        return scores;
    }

    std::unique_ptr<pucg::Correlator> loop;
    py::ssize_t reach;
};

struct BoundDemapper {
    explicit BoundDemapper(const py::array& points)
        : loop(pucg::make_demapper(to_vector<float>(points), int(points.shape(1)))),
          parts(points.shape(1)), bits(__builtin_ctzl(points.shape(0))) {}

    double hard(const py::array& symbols, py::handle out) const {
        const std::size_t count = symbols.size() / parts;
        const float* from = items<float>(symbols, 0, 0);
        std::uint8_t* to = items<std::uint8_t>(out, 0, count * bits);
        const py::gil_scoped_release release;
        return loop->hard(from, count, to);
    }
    double soft(const py::array& symbols, float noise_power, py::handle out) const {
        const std::size_t count = symbols.size() / parts;
        const float* from = items<float>(symbols, 0, 0);
        float* to = items<float>(out, 0, count * bits);
        const py::gil_scoped_release release;
        return loop->soft(from, count, noise_power, to);
    }

    std::unique_ptr<pucg::Demapper> loop;
    std::size_t parts, bits;
};

struct BoundLdpcDecoder {
    BoundLdpcDecoder(const py::array& shifts, int size) {
        const pucg::LdpcCode code{to_vector<int>(shifts), int(shifts.shape(1)), size};
        loop = pucg::make_ldpc_decoder(code);
        bits = code.columns * size;
        for (const int shift : code.shifts)
            kept += shift < 0 ? 0 : code.pitch();
    }

    void decode(py::handle soft, py::handle messages, int iterations, py::handle beliefs,
                const py::array& failing) {
        const std::size_t words = failing.size();
        const float* from = items<float>(soft, 0, words * bits);
        float *state = items<float>(messages, 0, words * kept),
              *to = items<float>(beliefs, 0, words * bits);
        std::int32_t* checks = items<std::int32_t>(failing, 0, words);
        const py::gil_scoped_release release;
        for (std::size_t k = 0; k < words; ++k)
            if (checks[k])
                checks[k] =
                    loop->decode(from + k * bits, state + k * kept, iterations, to + k * bits);
    }

    std::unique_ptr<pucg::LdpcDecoder> loop;
    std::size_t bits = 0, kept = 0;
};

void bind_tools(py::module_& module) {
    py::class_<BoundResampler>(module, "Interpolator")
        .def(py::init<py::handle>())
        .def("run", &BoundResampler::run);
    py::class_<BoundMixer>(module, "Mixer")
        .def(py::init())
        .def("mix", &BoundMixer::mix)
        .def("moments", &BoundMixer::moments);
    py::class_<BoundDataMatrix>(module, "DataMatrix")
        .def(py::init<const Array<Complex>&, int, int>())
        .def("times", &BoundDataMatrix::times)
        .def("correlate", &BoundDataMatrix::correlate)
        .def("cumulant", &BoundDataMatrix::cumulant)
        .def("gram", &BoundDataMatrix::gram);
    py::class_<BoundCorrelator>(module, "Correlator")
        .def(py::init<const py::array&, int, int>())
        .def("run", &BoundCorrelator::run);
    py::class_<BoundDemapper>(module, "Demapper")
        .def(py::init<const py::array&>())
        .def("hard", &BoundDemapper::hard)
        .def("soft", &BoundDemapper::soft);
    py::class_<BoundLdpcDecoder>(module, "LdpcDecoder")
        .def(py::init<const py::array&, int>())
        .def("decode", &BoundLdpcDecoder::decode);
}

} // namespace
