#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// The eigenvalues of a symmetric n x n matrix, descending, and its eigenvectors as the rows of
// `vectors`. Returns whether the iteration converged.
bool eigh(const double* matrix, Index n, double* values, double* vectors);

// The same for a tridiagonal matrix with values of order 1, which the test for convergence assumes.
bool tridiagonal_eigh(const double* diagonal, const double* off_diagonal, Index n, double* values,
                      double* vectors);

// Gives each row its conventional sign: among the entries within kSignTie of the largest
// magnitude, the first is positive. signs[i] is the factor that row i got.
constexpr double kSignTie = 1e-5;
void orient(double* rows, Index count, Index length, double* signs);

}  // namespace eigenwhite
