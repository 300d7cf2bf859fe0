#pragma once

#include "kernels/scatter.hpp"

namespace eigenwhite {

// Leaves room for the reciprocals and sums that follow.
constexpr double kSmallestVariance = 1e-280;

// What the caller needs in order to decide whether a pass can be trusted.
struct PassReport {
  bool finite;       // and no variance is above 1 / kSmallestVariance
  bool underflowed;  // or some variance is below kSmallestVariance, but not zero
  // The shift was far from some column's mean, and a pass shifted by the mean would cancel
  // fewer digits.
  bool off_centre;
};

// One pass for the weighted mean, as mean + mean_low, and the scatter about it:
//   matrix = sum of w_i (x_i - mean)(x_i - mean)', D x D, or only its D diagonal values.
// `total` is the sum of the weights. Values are shifted by operand.shift if there is one, and
// otherwise by the mean of a strided sample. Diagonal passes multiply in float64.
// `spread` is as in ScatterResult.
PassReport moments(Operand operand, const double* weights, double total, Products products,
                   bool diagonal, double* mean, double* mean_low, double* matrix, double* spread);

// sum = first + second + between between', D x D: the scatter of two sets of samples together.
void add_scatters(const double* first, const double* second, const double* between, Index d,
                  double* sum);

}  // namespace eigenwhite
