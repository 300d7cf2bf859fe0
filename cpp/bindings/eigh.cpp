#include "bindings/eigh.hpp"

#include "bindings/gil.hpp"
#include "bindings/views.hpp"
#include "kernels/eigh.hpp"

namespace eigenwhite {
namespace {

Index order_of(const Doubles& matrix) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1) && matrix.size() > 0,
          "expected a square matrix");
  return matrix.shape(0);
}

py::tuple bind_eigh(const Doubles& matrix) {
  const Index n = order_of(matrix);
  Doubles values(n), vectors({n, n});
  bool converged;
  {
    const WithoutGil released;
    converged = eigh(matrix.data(), n, values.mutable_data(), vectors.mutable_data());
  }
  require(converged, "the eigensolver did not converge");
  return py::make_tuple(values, vectors);
}

py::tuple bind_decompose(const Doubles& matrix, const py::function& wanted) {
  const Index n = order_of(matrix);
  require(n > 1, "expected an order of 2 or more");
  const Decomposition decomposition = [&] {
    const WithoutGil released;
    return Decomposition(matrix.data(), n);
  }();
  const Doubles values(n, decomposition.values().data());
  const Index count = std::clamp<Index>(wanted(values).cast<Index>(), 0, n);
  Doubles vectors({count, n});
  {
    const WithoutGil released;
    decomposition.vectors(count, vectors.mutable_data());
  }
  return py::make_tuple(values, vectors);
}

Doubles bind_orient(Doubles rows) {
  require(rows.ndim() == 2 && rows.shape(1) > 0, "expected vectors as rows");
  Doubles signs(rows.shape(0));
  double* const values = rows.mutable_data();
  const WithoutGil released;
  orient(values, rows.shape(0), rows.shape(1), signs.mutable_data());
  return signs;
}

}  // namespace

void define_eigensolver_kernels(py::module_& module) {
  module.attr("EIGEN_LIMIT") = kEigenLimit;
  module.def("eigh", bind_eigh);
  module.def("decompose", bind_decompose);
  module.def("orient", bind_orient, py::arg().noconvert());
}

}  // namespace eigenwhite
