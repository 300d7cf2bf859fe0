// NumPy arrays as the kernels' views. Nothing here copies or converts: a mismatch is an error.
#pragma once

#include <pybind11/numpy.h>

#include "kernels/images.hpp"
#include "kernels/scatter.hpp"

namespace eigenwhite {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style>;
using Indices = py::array_t<std::int64_t, py::array::c_style>;

void require(bool condition, const char* message);

// The first `split` axes count samples, and the others features.
Samples samples_of(py::handle array, Index split);
// The same for a writeable array of float32 or float64.
Samples output_of(py::handle array, Index split);

Images images_of(py::handle array);

Products products_of(const std::string& name, const Samples& samples);

// From the tuple eigenwhite._engine.operand.Operand.
Operand operand_of(const py::tuple& fields);

// The values of a contiguous float64 array of exactly this size, or null for None.
const double* doubles_of(py::handle array, Index size);

// How many rows of this width the values of an array make: at least 1, as for None.
Index rows_in(py::handle object, Index width);

// The values of a contiguous int64 array, all of which must be in [0, limit).
const std::int64_t* indices_of(py::handle array, Index limit);

// The values of a contiguous array of T of exactly this size, or null for None.
template <class T>
T* values_of(py::handle object, Index size) {
  using Contiguous = py::array_t<T, py::array::c_style>;
  if (object.is_none()) return nullptr;
  require(Contiguous::check_(object), "expected a contiguous array of the same dtype");
  auto array = py::reinterpret_borrow<Contiguous>(object);
  require(array.size() == size, "an array's size doesn't match");
  return const_cast<T*>(array.data());
}

}  // namespace eigenwhite
