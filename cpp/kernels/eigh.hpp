#pragma once

#include "kernels/divide.hpp"
#include "kernels/tridiagonal.hpp"

namespace eigenwhite {

// The eigenvalues of a symmetric n x n matrix, descending, and its eigenvectors as the rows of
// `vectors`. Returns whether the iteration converged.
bool eigh(const double* matrix, Index n, double* values, double* vectors);

// Up to this order that is the quicker way.
constexpr Index kEigenLimit = 32;

// The same on all threads, for n of 2 or more. The eigenvalues come first, and may decide how many
// vectors are wanted.
class Decomposition {
 public:
  Decomposition(const double* matrix, Index n)
      : reduced_(matrix, n),
        solved_(divide_and_conquer(reduced_.diagonal, reduced_.off_diagonal)) {}

  Eigen::ArrayXd values() const { return solved_.values() * reduced_.unit; }
  void vectors(Index count, double* rows) const {
    solved_.vectors(count, rows);
    reduced_.q.apply(rows, count);
  }

 private:
  const Tridiagonal reduced_;
  const Merge solved_;
};

// Gives each row its conventional sign: among the entries within kSignTie of the largest
// magnitude, the first is positive. signs[i] is the factor that row i got.
constexpr double kSignTie = 1e-5;
void orient(double* rows, Index count, Index length, double* signs);

}  // namespace eigenwhite
