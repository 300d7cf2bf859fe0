// Moves raw values between any layout and a row-major tile. Steps are in bytes.
#pragma once

#include "kernels/samples.hpp"

namespace eigenwhite {

struct Block {
  char* data;
  Index row_step, column_step;
};

// A matrix of T, whose steps are given in values.
template <class T>
Block block_at(T* data, Index row_step, Index column_step) {
  constexpr Index item = sizeof(T);
  return {reinterpret_cast<char*>(data), row_step * item, column_step * item};
}

// to(i, j) = from(i, j) for rows x columns values of `item` bytes. The blocks must not overlap.
void copy_block(Block from, Block to, Index rows, Index columns, Index item);

// to(j, i) = from(i, j), in whole packets of float or double: the rows of `from` must be padded,
// and those of `to` get zeros. Strides are in values.
template <class T>
void transpose_padded(const T* from, Index from_stride, Index rows, Index columns, T* to,
                      Index to_stride);

// tile <- samples[rows, features], and the reverse.
void gather(const Samples& samples, Range rows, Range features, char* tile, Index row_step);
void spread(const Samples& samples, Range rows, Range features, char* tile, Index row_step);

}  // namespace eigenwhite
