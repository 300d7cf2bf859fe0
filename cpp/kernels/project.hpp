#pragma once

#include <limits>
#include <optional>

#include "kernels/samples.hpp"

namespace eigenwhite {

class Digits;

// The most products that are summed in a register before they are added to the result.
constexpr Index kPassDepth = 512;

// out = left * right + addend + bias, then limited to +-clip, then each row scaled to unit length.
// left is N x D, right is D x K, and addend and out are N x K. out must overlap no input.
struct Projection {
  Operand left, right;
  const void* packed = nullptr;  // `right` as pack() left it, if the caller has kept that
  std::optional<Operand> addend{};
  const double* bias = nullptr;  // `bias_rows` x K, with the rows used in rotation
  Index bias_rows = 1;
  double clip = std::numeric_limits<double>::infinity();
  bool normalize = false;
  bool lengths = false;         // out is N x 1, for the squared length of each row of that result
  const void* alike = nullptr;  // a Loader<T> with `left`'s terms, if the caller has kept one
  const Digits* digits = nullptr;  // in place of `right`, for 8-bit samples and float32 results
};

// Multiplies in T, which is at least as wide as out's float or double. Returns whether every
// result was finite before clipping, which a NaN or an infinity in `left` makes false.
template <class T>
bool project(const Projection& job, const Samples& out);

// The right operand in the order that the micro-kernel reads it: packed_size() values.
template <class T>
Index packed_size(Index rows, Index columns);
template <class T>
void pack(const Operand& right, T* packed);

}  // namespace eigenwhite
