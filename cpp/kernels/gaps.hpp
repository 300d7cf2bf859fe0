// Replaces each NaN in centred Gaussian samples by its mean given the sample's other values.
#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// n x d values, row by row, with null weights for all 1.
struct Gappy {
  double* values;
  Index n, d;
  const double* weights;
};

// For the inverse of a d x d covariance. If `unsure` isn't null, it gets the weighted sum of the
// gaps' conditional covariances, d x d.
void fill_gaps(const Gappy& samples, const double* precision, double* unsure);

// For the covariance noise I + U diag(excess) U', where `axes` is U, d x k with orthonormal
// columns. If `unsure` isn't null, it gets that same sum times U, d x k, and then the sum's trace.
void fill_gaps(const Gappy& samples, const double* axes, const double* excess, Index k,
               double noise, double* unsure);

}  // namespace eigenwhite
