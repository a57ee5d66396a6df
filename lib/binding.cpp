// pucg._native: the engine for Python. pucg.engine.interface describes it.
#include "binding/arrays.hpp"
#include "binding/models.hpp"
#include "binding/tools.hpp"

namespace {

template <class Sample>
class Bound {
public:
    Bound(const pucg::Layout& layout, const pucg::Algorithm& algorithm)
        : engine(pucg::make_engine<Sample>(layout, algorithm)), inputs_(layout.inputs),
          size_(layout.forward_taps * layout.inputs + layout.feedback_taps),
          margin_(layout.pulse.width / 2) {}

    py::tuple filter(py::handle x, py::handle d, bool adapt, py::handle y, py::handle e,
                     py::handle taps, std::size_t at, std::size_t count) {
        pucg::Job<Sample> job = job_for(y, e, taps, at, count);
        job.pitch = at + count;
        job.input = items<Sample>(x, 0, inputs_ * job.pitch) + at;
        job.desired = items<Sample>(d, at, count);
        job.adapt = adapt;
        const pucg::Status status = run(job);
        return py::make_tuple(status.made, status.events);
    }

    py::tuple equalize(const py::array& x, std::int64_t first, std::int64_t end, std::int64_t until,
                       py::handle known, std::int64_t known_at, int target, bool adapt,
                       bool track_carrier, bool track_clock, py::handle symbols, py::handle error,
                       py::handle taps, std::size_t at, std::size_t count) {
        pucg::Job<Sample> job = job_for(symbols, error, taps, at, count);
        const pucg::Window window{first, end, until};
        job.pitch = x.size() / inputs_;
        if (end - first > std::int64_t(job.pitch) || engine->status().position - margin_ < first)
            throw py::value_error("the window does not cover the engine's position");
        job.input = items<Sample>(x, 0, 0);
        job.window = &window;
        job.desired = items<Sample>(known, std::max<std::int64_t>(0, known_at), count);
        job.target = static_cast<pucg::Target>(target);
        job.adapt = adapt, job.track_carrier = track_carrier, job.track_clock = track_clock;
        const pucg::Status status = run(job);
        return py::make_tuple(status.made, status.events, status.position, status.step);
    }

    py::tuple status() const {
        const pucg::Status s = engine->status();
        return py::make_tuple(s.frequency, s.mse, s.locked, s.holding, s.moving, s.resampling,
                              s.position, s.step, s.snr, s.score);
    }
    Array<Sample> read_taps() const {
        Array<Sample> taps(static_cast<py::ssize_t>(size_));
        engine->read_taps(taps.mutable_data());
        return taps;
    }
    void write_taps(py::handle taps, double weight) {
        engine->write_taps(items<Sample>(taps, 0, size_), weight);
    }
    void start(const py::tuple& e) {
        engine->start({e[0].cast<double>(), e[1].cast<double>(), e[2].cast<bool>(),
                       e[3].cast<double>(), e[4].cast<double>(), e[5].cast<double>(),
                       to_vector<double>(e[6]), to_vector<std::complex<double>>(e[7]),
                       to_vector<std::complex<double>>(e[8]), e[9].cast<double>(),
                       e[10].cast<double>(), e[11].cast<double>(), e[12].cast<bool>()});
    }
    py::tuple estimate(bool kept) const {
        const pucg::Estimate e = engine->estimate(kept);
        const auto array = [](const auto& values) {
            return py::array(values.size(), values.data());
        };
        return py::make_tuple(e.position, e.step, e.resampling, e.phase, e.frequency, e.ramp,
                              array(e.gains), array(e.offsets), array(e.taps), e.weight, e.snr);
    }

    const std::unique_ptr<pucg::Engine<Sample>> engine;

private:
    pucg::Job<Sample> job_for(py::handle output, py::handle error, py::handle taps, std::size_t at,
                              std::size_t count) const {
        pucg::Job<Sample> job;
        job.count = count;
        job.output = items<Sample>(output, at, count);
        job.error = items<Sample>(error, at, count);
        job.taps = items<Sample>(taps, at * size_, count * size_);
        job.stop_at_event = true;
        return job;
    }
    pucg::Status run(const pucg::Job<Sample>& job) {
        const py::gil_scoped_release release;
        engine->run(job);
        return engine->status();
    }

    const std::size_t inputs_, size_;
    const int margin_;
};

template <class Sample>
void bind_engine(py::module_& module, const char* name) {
    using Self = Bound<Sample>;
    py::class_<Self>(module, name)
        .def(py::init<const pucg::Layout&, const pucg::Algorithm&>())
        .def("filter", &Self::filter)
        .def("equalize", &Self::equalize)
        .def("status", &Self::status)
        .def("read_taps", &Self::read_taps)
        .def("write_taps", &Self::write_taps)
        .def("start", &Self::start)
        .def("estimate", &Self::estimate)
        .def("configure",
             [](Self& self, const pucg::Algorithm& settings) { self.engine->configure(settings); })
        .def("reset", [](Self& self) { self.engine->reset(1); })
        .def("turn_carrier", [](Self& self, double phase) { self.engine->turn_carrier(phase); })
        .def("cancel_image",
             [](Self& self, int input, std::complex<double> share) {
                 self.engine->cancel_image(input, share);
             })
        .def("lead_clock", [](Self& self, double step, double catching_up,
                              int outputs) { self.engine->lead_clock(step, catching_up, outputs); })
        .def("save", [](Self& self) { return py::bytes(self.engine->save()); })
        .def("load", [](Self& self, const std::string& state) { self.engine->load(state); });
}

} // namespace

PYBIND11_MODULE(_native, module) {
#if PYBIND11_VERSION_HEX < 0x020C0000
    if (py::module_::import("numpy").attr("__version__").cast<std::string>()[0] != '1')
        throw py::import_error("gr-pucg was built with a pybind11 that is too old for NumPy 2; "
                               "install pybind11 2.12 or later, and then gr-pucg again");
#endif
    py::class_<pucg::Layout>(module, "Layout")
        .def(
            py::init([](int forward_taps, int feedback_taps, int sps, bool guard, py::handle points,
                        int inputs, int delay, py::handle pulse, double input_sps, bool steer_clock,
                        int symmetry, double turn, bool offset) {
                return pucg::Layout{forward_taps,
                                    feedback_taps,
                                    sps,
                                    guard,
                                    to_vector<std::complex<double>>(points),
                                    inputs,
                                    delay,
                                    to_pulse(pulse),
                                    input_sps,
                                    steer_clock,
                                    symmetry,
                                    turn,
                                    offset};
            }));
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
    bind_tools(module);
    bind_models(module);
    module.def("instruction_sets", &pucg::instruction_sets);
    module.def("instruction_set", &pucg::instruction_set);
}
