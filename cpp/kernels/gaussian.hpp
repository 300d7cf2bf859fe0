#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// values(i, j) = exp(values(i, j) - gamma |x_i|^2), in place, for `rows` samples x_i of `length`
// values: the last step from inner products to a Gaussian kernel.
void gaussian(double* values, Index rows, Index columns, const double* samples, Index length,
              double gamma);

}  // namespace eigenwhite
