#pragma once

#include "kernels/images.hpp"

namespace eigenwhite {

// K filters at every position, by a bilinear algorithm along the rows: `span` pixels give `run`
// results from `terms` products, where the direct way takes run * (span - run + 1).
//   s(u, y, c) = sum over x < span of forward(u, x) * (image(y, x0 + x, c) - shift[c])
//   m(u, y, k) = sum over i < height, and c, of s(u, y + i, c) * weights(u, i, c, k)
//   out(y, x0 + x, k) = bias[k] + sum over u of inverse(x, u) * m(u, y, k), limited to +-clip
struct FilterBank {
  Images images;
  Index height, span, run, terms, filters;
  const double *shift, *forward, *inverse, *bias;
  const void* packed;  // the weights, with (u, i, c) as rows, as pack() left them
  double clip;
};

// out is contiguous. Returns whether every result was finite.
template <class T>
bool filter_bank(const FilterBank& job, T* out);

}  // namespace eigenwhite
