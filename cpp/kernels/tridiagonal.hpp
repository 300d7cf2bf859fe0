// The two stages of a symmetric eigenproblem that are bulk arithmetic, on this library's threads.
// Their form is LAPACK's: matrix = Q T Q', where Q = H_0 H_1 ... and H_i = I - factors[i] v_i v_i'.
// v_i is 0 up to index i, 1 at i + 1, and beyond that is stored in row i of the n x n matrix.
#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// Gives T's n diagonal and n - 1 off-diagonal values, and replaces the matrix by the reflectors.
// They are of order 1, as the solvers of such matrices need, in a unit that is returned.
double tridiagonalize(double* matrix, Index n, double* diagonal, double* off_diagonal,
                      double* factors);

// Replaces each of `count` rows of n values, x, by Q x. The reflectors are overwritten.
void apply_reflectors(double* reflectors, const double* factors, Index n, double* rows,
                      Index count);

}  // namespace eigenwhite
