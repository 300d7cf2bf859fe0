#include "bindings/eigh.hpp"

#include "bindings/gil.hpp"
#include "bindings/views.hpp"
#include "kernels/eigh.hpp"
#include "kernels/tridiagonal.hpp"

namespace eigenwhite {
namespace {

Index order_of(const Doubles& matrix) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1) && matrix.size() > 0,
          "expected a square matrix");
  return matrix.shape(0);
}

template <class Solve>
py::tuple eigenpairs(Index n, Solve solve) {
  Doubles values(n), vectors({n, n});
  bool converged;
  {
    const WithoutGil released;
    converged = solve(values.mutable_data(), vectors.mutable_data());
  }
  require(converged, "the eigensolver did not converge");
  return py::make_tuple(values, vectors);
}

py::tuple bind_eigh(const Doubles& matrix) {
  const Index n = order_of(matrix);
  return eigenpairs(n, [&](auto... results) { return eigh(matrix.data(), n, results...); });
}

py::tuple bind_tridiagonal_eigh(const Doubles& diagonal, const Doubles& off_diagonal) {
  const Index n = diagonal.size();
  require(off_diagonal.size() == n - 1, "the diagonals don't match");
  return eigenpairs(n, [&](auto... results) {
    return tridiagonal_eigh(diagonal.data(), off_diagonal.data(), n, results...);
  });
}

py::tuple bind_tridiagonalize(Doubles matrix) {
  const Index n = order_of(matrix);
  Doubles diagonal(n), off_diagonal(n - 1), factors(n - 1);
  double unit;
  {
    const WithoutGil released;
    unit = tridiagonalize(matrix.mutable_data(), n, diagonal.mutable_data(),
                          off_diagonal.mutable_data(), factors.mutable_data());
  }
  return py::make_tuple(diagonal, off_diagonal, unit, factors);
}

void bind_apply_reflectors(Doubles reflectors, const Doubles& factors, Doubles rows) {
  const Index n = order_of(reflectors);
  require(factors.size() == n - 1 && rows.ndim() == 2 && rows.shape(1) == n,
          "the vectors don't match the reflectors");
  const WithoutGil released;
  apply_reflectors(reflectors.mutable_data(), factors.data(), n, rows.mutable_data(),
                   rows.shape(0));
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
  const auto in_place = py::arg().noconvert();
  module.def("eigh", bind_eigh);
  module.def("tridiagonal_eigh", bind_tridiagonal_eigh);
  module.def("tridiagonalize", bind_tridiagonalize, in_place);
  module.def("apply_reflectors", bind_apply_reflectors, in_place, py::arg(), in_place);
  module.def("orient", bind_orient, in_place);
}

}  // namespace eigenwhite
