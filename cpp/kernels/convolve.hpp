#pragma once

#include "kernels/images.hpp"

namespace eigenwhite {

// With r = (kernel_height - 1) / 2 and Y = top + y,
//   out(y, x, c) = bias(k, c) + sum over i, d, j of
//                  kernels(k, c, i, d, j) * (image(Y - r + i, x + j, d) - shift[d]),
// limited to +-clip. Rows beyond the image are left out. k numbers the kernel_height kinds of
// row: the first r, the interior, and the last r. The images have kernel_height rows or more.
struct Convolution {
  Images images;
  const double *shift, *kernels, *bias;
  Index kernel_height, kernel_width, top;
  double clip;
};

// Multiplies in T. Returns whether every result was finite. out must not overlap the images.
template <class T>
bool convolve(const Convolution& job, const Images& out);

}  // namespace eigenwhite
