#pragma once

#include <cstdint>

#include "runtime/index.hpp"

namespace eigenwhite {

// Adds patch (n, a, b), which has weight w, to image n with its corner at (tops[a], lefts[b]):
//   canvas(n, tops[a] + i, lefts[b] + j, c) += w * window(i, j) * patch(i, j, c)
//   coverage(n, tops[a] + i, lefts[b] + j) += w * window(i, j)
// Every array is contiguous, `tops` ascends, and null weights are all 1.
template <class T>
struct Overlap {
  const T *patches, *weights;
  const double* window;
  Index patch_height, patch_width;
  const std::int64_t *tops, *lefts;
  Index down, across;  // how many of each
  T *canvas, *coverage;
  Index count, height, width, channels;
};

template <class T>
void overlap_add(const Overlap<T>& job);

}  // namespace eigenwhite
