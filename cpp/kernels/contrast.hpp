#pragma once

#include "kernels/images.hpp"

namespace eigenwhite {

// out = (x - m) / sqrt(v + eps + eps_share * the image's variance), or 0 where that is 0 / 0.
// m and v are the mean and variance of all channels in the height x width window that has the
// pixel at (height / 2, width / 2), cut off at the border. A height of 0 takes the whole image.
struct Contrast {
  Images images;
  Index height, width;
  double eps, eps_share;
};

// out is contiguous, and laid out as (image, row, column, channel). Returns whether all is finite.
template <class T>
bool normalize_contrast(const Contrast& job, T* out);

}  // namespace eigenwhite
