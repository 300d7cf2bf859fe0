// The loader's reverse: a tile of results to an array of float32 or float64 in any layout.
#pragma once

#include <Eigen/Core>

#include "kernels/copy.hpp"
#include "kernels/simd.hpp"
#include "runtime/buffer.hpp"

namespace eigenwhite {

// Whether each run of `out`'s features is a row of a matrix of T, which a kernel can write itself.
template <class T>
bool holds_rows_of(const Samples& out) {
  constexpr Index item = sizeof(T);
  return out.item == item && out.rows.even() && out.rows.step() % item == 0 &&
         out.features.dense(item) && reinterpret_cast<std::uintptr_t>(out.data) % item == 0;
}

// How many of `rows` can be written to `out` in whole packets, in ascending order. A ragged row
// runs on into those that follow, so they must adjoin it, and be among `rows`.
template <class T>
Index rows_in_packets(const Samples& out, Range rows) {
  const Index width = out.features.size(), overrun = round_up(width, kLanes<T>) - width;
  if (!holds_rows_of<T>(out) || !out.features.even()) return 0;
  if (overrun > 0 && out.rows.step() != width * out.item) return 0;
  return std::max<Index>(0, rows.size - ceil_div(overrun, width));
}

// out[rows, columns] = tile. Returns false if a value overflowed on its way to float32.
template <class T>
bool store(T* tile, Index stride, const Samples& out, Range rows, Range columns,
           Buffer<float>& scratch) {
  if (out.item == sizeof(T)) {
    spread(out, rows, columns, reinterpret_cast<char*>(tile), stride * out.item);
    return true;
  }
  using Tile = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic>, 0, Eigen::OuterStride<>>;
  Eigen::Map<Eigen::ArrayXXf> narrowed(scratch.reserve(rows.size * columns.size), columns.size,
                                       rows.size);
  narrowed = Tile(tile, columns.size, rows.size, stride).template cast<float>();
  spread(out, rows, columns, reinterpret_cast<char*>(narrowed.data()), columns.size * out.item);
  return narrowed.allFinite();
}

}  // namespace eigenwhite
