// The kernels of nonlinear models, for Python.
#pragma once

#include "binding/arrays.hpp"

namespace {

void bind_models(py::module_&) {}

} // namespace
