// The eigenproblem of a symmetric tridiagonal matrix, by divide and conquer (Cuppen, 1981).
#pragma once

#include <vector>

#include "kernels/secular.hpp"
#include "runtime/buffer.hpp"

namespace eigenwhite {

// Eigenvalues, descending, and eigenvectors as rows.
struct Eigenpairs {
  Eigen::ArrayXd values;
  Buffer<double> vectors;
};

// Two solved halves, joined by one off-diagonal value. In the basis of their eigenvectors, the
// matrix is a diagonal one plus z z'.
class Merge {
 public:
  // The halves had |link| taken from their adjoining diagonal values. A change to the matrix of
  // up to `tolerance` may be ignored.
  Merge(Eigenpairs upper, Eigenpairs lower, double link, double tolerance);

  const Eigen::ArrayXd& values() const { return values_; }
  // The leading `count` eigenvectors.
  void vectors(Index count, double* rows) const;

 private:
  // Where an eigenvalue comes from: a root, or else a vector of the basis, which rotations may
  // have mixed with others.
  struct Origin {
    double value;
    Index root, basis;
  };
  struct Rotation {
    Index first, second;
    double cosine, sine;
  };

  // Some consecutive eigenvectors, as coefficients of the mixed vectors. If `interpolated`, those
  // of the far poles are left out, and come from weights on a few rows that all of them share.
  struct Band {
    Range rows;
    bool interpolated;
    Range used[2];  // of each half's mixed vectors
  };

  Band set_coefficients(Range rows, bool may_interpolate, double* coefficients, double* far,
                        double* weights) const;
  void set_row(const Eigen::ArrayXd& entries, Index column, double* row) const;
  void multiply(const double* coefficients, Index count, const Range* used, bool onto,
                double* rows) const;

  Eigenpairs halves_[2];
  Eigen::ArrayXd values_;
  std::vector<Origin> origins_;
  // The vectors of the basis that are mixed, by their numbers in each half. `columns_` counts
  // through both lists, and has -1 for the vectors that are eigenvectors already.
  std::vector<std::int64_t> mixed_[2];
  std::vector<Index> columns_, pole_columns_;
  std::vector<Rotation> rotations_;
  Secular secular_;
};

// All but the last step, whose vectors are the costly part. The order is at least 2, and the
// values are of order 1.
Merge divide_and_conquer(Eigen::ArrayXd diagonal, const Eigen::ArrayXd& off_diagonal);

}  // namespace eigenwhite
