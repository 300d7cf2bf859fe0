// A symmetric matrix as Q T Q', where T is tridiagonal and Q is made of Householder reflectors.
#pragma once

#include <Eigen/Core>

#include "kernels/reflectors.hpp"

namespace eigenwhite {

struct Tridiagonal {
  // Reads the upper triangle of an n x n matrix.
  Tridiagonal(const double* matrix, Index n);

  // T's values are of order 1, as the solvers of such matrices need, in this unit.
  double unit;
  Eigen::ArrayXd diagonal, off_diagonal;
  Reflectors q;
};

}  // namespace eigenwhite
