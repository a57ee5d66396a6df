// pucg._native: the engine for Python. pucg.engine describes the interface.
#include <pucg/engine.hpp>

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

namespace py = pybind11;

namespace {

template <class Item>
using Array = py::array_t<Item, py::array::c_style>;

template <class Item>
Array<Item>& sized(Array<Item>& array, std::size_t size, const char* name) {
    if (static_cast<std::size_t>(array.size()) != size)
        throw py::value_error(std::string(name) + " has the wrong length");
    return array;
}

template <class Item>
Item* writable(std::optional<Array<Item>>& array, std::size_t size, const char* name) {
    return array ? sized(*array, size, name).mutable_data() : nullptr;
}

template <class Sample>
struct Bound {
    std::unique_ptr<pucg::Engine<Sample>> engine;
    std::size_t taps, sps;
};

template <class Sample>
bool run(Bound<Sample>& self, Array<Sample> x, std::optional<Array<Sample>> desired, int target,
         bool adapt, bool track_carrier, Array<Sample> output, std::optional<Array<Sample>> error,
         std::optional<Array<Sample>> taps, Array<std::uint8_t> events) {
    pucg::Job<Sample> job;
    job.count = static_cast<std::size_t>(output.size());
    job.input = sized(x, job.count * self.sps, "x").data();
    job.desired = desired ? sized(*desired, job.count, "desired").data() : nullptr;
    job.target = static_cast<pucg::Target>(target);
    job.adapt = adapt;
    job.track_carrier = track_carrier;
    job.output = output.mutable_data();
    job.error = writable(error, job.count, "error");
    job.taps = writable(taps, job.count * self.taps, "taps");
    job.events = sized(events, job.count, "events").mutable_data();
    const py::gil_scoped_release release;
    return self.engine->run(job);
}

template <class Sample>
void bind_engine(py::module_& module, const char* name) {
    using Self = Bound<Sample>;
    py::class_<Self>(module, name)
        .def(py::init([](const pucg::Layout& layout, const pucg::Algorithm& algorithm) {
            return Self{pucg::make_engine<Sample>(layout, algorithm),
                        static_cast<std::size_t>(layout.forward_taps + layout.feedback_taps),
                        static_cast<std::size_t>(layout.sps)};
        }))
        // A converted copy of an output array would swallow the result.
        .def("run", &run<Sample>, py::arg("x"), py::arg("desired"), py::arg("target"),
             py::arg("adapt"), py::arg("track_carrier"), py::arg("output").noconvert(),
             py::arg("error").noconvert(), py::arg("taps").noconvert(),
             py::arg("events").noconvert())
        .def("read_taps",
             [](const Self& self) {
                 Array<Sample> taps(static_cast<py::ssize_t>(self.taps));
                 self.engine->read_taps(taps.mutable_data());
                 return taps;
             })
        .def("write_taps",
             [](Self& self, Array<Sample> taps, double weight) {
                 self.engine->write_taps(sized(taps, self.taps, "taps").data(), weight);
             })
        .def("configure",
             [](Self& self, const pucg::Algorithm& settings) { self.engine->configure(settings); })
        .def("reset", [](Self& self, double gain) { self.engine->reset(gain); })
        .def("steer_carrier",
             [](Self& self, double phase, double frequency) {
                 self.engine->steer_carrier(phase, frequency);
             })
        .def("status", [](const Self& self) {
            const pucg::Status status = self.engine->status();
            return py::make_tuple(status.frequency, status.mse, status.locked);
        });
}

} // namespace

PYBIND11_MODULE(_native, module) {
    py::class_<pucg::Layout>(module, "Layout")
        .def(py::init<int, int, int, bool, std::vector<std::complex<double>>>());
    py::class_<pucg::Algorithm>(module, "Algorithm")
        .def(py::init([](int method, int rule, int m, std::uint64_t seed, double forgetting,
                         double step, double loading, int interval) {
            return pucg::Algorithm{static_cast<pucg::Method>(method),
                                   static_cast<pucg::Rule>(rule),
                                   m,
                                   seed,
                                   forgetting,
                                   step,
                                   loading,
                                   interval};
        }));
    bind_engine<float>(module, "float32");
    bind_engine<double>(module, "float64");
    bind_engine<std::complex<float>>(module, "complex64");
    bind_engine<std::complex<double>>(module, "complex128");
    module.def("instruction_sets", &pucg::instruction_sets);
    module.def("instruction_set", &pucg::instruction_set);
}
