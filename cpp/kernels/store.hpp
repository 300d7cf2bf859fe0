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

// out[rows, :] = the transpose of the tile, as far as whole packets can be written: in a
// contiguous array each runs on into the rows that follow. Returns the number of rows done.
template <class T>
Index store_narrow(const T* tile, Index stride, const Samples& out, Range rows) {
  const Index width = out.features.size();
  if (width >= kLanes<T> || !holds_rows_of<T>(out) || out.rows.step() != width * out.item) return 0;
  const Index done = std::max<Index>(0, rows.size - (kLanes<T> - 1) / width);
  transpose_padded(tile, stride, width, done, reinterpret_cast<T*>(out.at(rows.first, 0)), width);
  return done;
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
