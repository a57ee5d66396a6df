// NumPy's arrays as the kernels take them.
#pragma once

#include <pucg/engine.hpp>

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;

namespace {

template <class Item>
using Array = py::array_t<Item, py::array::c_style | py::array::forcecast>;

// Item `first` of an array that has `count` more, or null for None. Nothing is converted, since a
// converted copy of an output would swallow the result.
template <class Item>
Item* items(py::handle object, std::size_t first, std::size_t count) {
    if (object.is_none())
        return nullptr;
    if (!py::array_t<Item, py::array::c_style>::check_(object))
        throw py::type_error("the engine needs contiguous arrays of its own type");
    const auto array = py::reinterpret_borrow<py::array>(object);
    if (static_cast<std::size_t>(array.size()) < first + count)
        throw py::value_error("an array is too short for the engine");
    return static_cast<Item*>(const_cast<void*>(array.data())) + first;
}

template <class Item>
std::vector<Item> to_vector(py::handle object) {
    if (object.is_none())
        return {};
    const auto array = py::cast<Array<Item>>(object);
    return {array.data(), array.data() + array.size()};
}

pucg::Pulse to_pulse(py::handle rows) {
    if (rows.is_none())
        return {};
    return {static_cast<int>(py::cast<py::array>(rows).shape(1)), to_vector<double>(rows)};
}

} // namespace
