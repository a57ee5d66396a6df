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

struct BoundPrefilter {
    // Rows may be cut from a longer array.
    static py::ssize_t pitch_of(const py::array_t<Complex>& rows) {
        constexpr py::ssize_t size = sizeof(Complex);
        if (rows.ndim() != 2 || (rows.shape(1) > 1 && rows.size() && rows.strides(1) != size))
            throw py::type_error("the samples must be contiguous rows");
        return rows.strides(0) / size;
    }

    Array<Complex> fir(const py::array_t<Complex>& rows, const Array<Complex>& taps) const {
        const py::ssize_t pitch = pitch_of(rows), width = taps.shape(2);
        if (taps.shape(1) != rows.shape(0))
            throw py::value_error("the taps are for another number of rows");
        const py::ssize_t count = std::max<py::ssize_t>(0, rows.shape(1) - width + 1);
        Array<Complex> outputs({taps.shape(0), count});
        const Complex* tap = taps.data();
        for (py::ssize_t output = 0; output < taps.shape(0); ++output) {
            std::vector<pucg::Prefilter::Term> terms;
            for (py::ssize_t k = 0; k < rows.shape(0) * width; ++k, ++tap)
                if (*tap != Complex{})
                    terms.push_back({k / width * pitch + k % width, *tap});
            loop->fir(rows.data(), terms, outputs.mutable_data() + output * count, count);
        }
        return outputs;
    }
    Array<Complex> despike(const py::array_t<Complex>& rows, py::ssize_t step) const {
        if (step < 1)
            throw py::value_error("the step must be positive");
        const py::ssize_t pitch = pitch_of(rows), count = (rows.shape(1) + step - 1) / step;
        Array<Complex> outputs({rows.shape(0), count});
        for (py::ssize_t k = 0; k < rows.shape(0); ++k)
            loop->despike(rows.data() + k * pitch, step, outputs.mutable_data() + k * count, count);
        return outputs;
    }

    std::unique_ptr<pucg::Prefilter> loop = pucg::make_prefilter();
};

struct BoundPathModel {
    BoundPathModel(py::handle symbols, py::handle word, int steps, int senses, py::handle timings,
                   int sps, int order, bool ambiguous) {
        const pucg::Training t{to_vector<std::complex<double>>(symbols),
                               to_vector<std::uint8_t>(word),
                               steps,
                               senses,
                               to_vector<int>(timings),
                               sps,
                               order,
                               ambiguous};
        loop = pucg::make_path_model(t);
        last = *std::max_element(t.timings.begin(), t.timings.end()) + (t.symbols.size() - 1) * sps;
    }

    py::tuple locate(const py::array& rows) {
        if (rows.shape(1) <= last)
            throw py::value_error("the rows are too short for the training");
        const pucg::PathFit f =
            loop->locate(items<Complex>(rows, 0, 1), rows.shape(0), rows.shape(1));
        return py::make_tuple(f.row, f.start, f.early, f.frequency, f.inverted, f.paths, f.evidence,
                              f.noise, f.pattern_error, f.word_error, f.word_energy, f.offset);
    }

    std::unique_ptr<pucg::PathModel> loop;
    py::ssize_t last;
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
    double soft(const py::array& symbols, float noise_power, py::handle out, float gain,
                float limit) const {
        const std::size_t count = symbols.size() / parts;
        const float* from = items<float>(symbols, 0, 0);
        float* to = items<float>(out, 0, count * bits);
        const py::gil_scoped_release release;
        return loop->soft(from, count, noise_power, to, gain, limit);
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
    py::class_<BoundPrefilter>(module, "Prefilter")
        .def(py::init())
        .def("fir", &BoundPrefilter::fir)
        .def("despike", &BoundPrefilter::despike);
    py::class_<BoundPathModel>(module, "PathModel")
        .def(py::init<py::handle, py::handle, int, int, py::handle, int, int, bool>())
        .def("locate", &BoundPathModel::locate);
    py::class_<BoundCorrelator>(module, "Correlator")
        .def(py::init<const py::array&, int, int>())
        .def("run", &BoundCorrelator::run);
    py::class_<BoundDemapper>(module, "Demapper")
        .def(py::init<const py::array&>())
        .def("hard", &BoundDemapper::hard)
        .def("soft", &BoundDemapper::soft, py::arg(), py::arg(), py::arg(), py::arg("gain") = 1.f,
             py::arg("limit") = 1e30f);
    py::class_<BoundLdpcDecoder>(module, "LdpcDecoder")
        .def(py::init<const py::array&, int>())
        .def("decode", &BoundLdpcDecoder::decode);
}

} // namespace
