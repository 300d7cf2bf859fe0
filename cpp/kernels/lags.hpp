#pragma once

#include "kernels/images.hpp"
#include "kernels/scatter.hpp"

namespace eigenwhite {

// Sums over every height x width patch p of the images, less one shift a channel:
//   matrix(i, c, e, j, d) = sum of p(i, 0, c) * p(e * (height - 1), j, d), for e in {0, 1}
//   sums(i, c) = sum of p(i, 0, c)
// That is the first column against the first and last rows, which meets every lag between two
// pixels of a patch. `products` is exact or float64.
void lags(const Images& images, Index height, Index width, const double* shift, Products products,
          double* matrix, double* sums);

}  // namespace eigenwhite
