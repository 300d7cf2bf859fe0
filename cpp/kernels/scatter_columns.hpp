// A thin Y'Y as the inner products of Y's columns, with each packet running along the samples.
// No lane is spent on padding, and an array that is stored by column needs no transposing.
#pragma once

#include "kernels/microkernel.hpp"
#include "kernels/scatter.hpp"

namespace eigenwhite {

// Y is the operand, or its transpose.
struct ScatterJob {
  const Operand& operand;
  const double* weights;
  bool transposed;

  Index depth() const { return transposed ? operand.features() : operand.rows(); }
  Index order() const { return transposed ? operand.rows() : operand.features(); }
  bool by_column() const { return operand.samples.column_major() != transposed; }
};

// Each float32 tile has its own factor in [1, 2), so that the rounding errors of discrete data
// don't repeat from tile to tile. Golden-ratio steps spread the factors evenly.
template <class Arithmetic>
typename Arithmetic::Real dither(Index tile) {
  if (!std::is_same_v<typename Arithmetic::Lane, float>) return 1;
  return 1 + ((static_cast<std::uint32_t>(tile + 1) * 2654435769u) >> 9) * 0x1p-23f;
}

// The square roots of the weights of `rows`, then zeros up to `padded`.
template <class Real>
void set_roots(const double* weights, Range rows, Index padded, Real* roots) {
  Eigen::Map<Eigen::Array<Real, Eigen::Dynamic, 1>>(roots, rows.size) =
      Eigen::Map<const Eigen::ArrayXd>(weights + rows.first, rows.size).sqrt().cast<Real>();
  std::fill(roots + rows.size, roots + padded, Real{0});
}

constexpr Index kPacketsPerPass = 4;  // a multiple of every kGroup

// Multiplies a pass's packets by the tile's factor and, if `weighted`, by root(k). Returns the sum
// of their weighted values.
template <class Arithmetic, class P, class Root>
EIGEN_ALWAYS_INLINE P weigh_pass(P* values, P factor, bool weighted, Root root) {
  P terms[kPacketsPerPass];
  unrolled<kPacketsPerPass>([&](auto k) {
    if constexpr (std::is_same_v<typename Arithmetic::Lane, float>) values[k] *= factor;
    terms[k] = values[k];
  });
  if (std::is_floating_point_v<typename Arithmetic::Lane> && weighted) {
    unrolled<kPacketsPerPass>([&](auto k) {
      values[k] *= root(k);
      terms[k] = values[k] * root(k);
    });
  }
  return (terms[0] + terms[1]) + (terms[2] + terms[3]);
}

bool suits_columns(const ScatterJob& job, Products products);

// Returns whether any product underflowed.
template <class Arithmetic>
bool scatter_columns(const ScatterJob& job, const ScatterResult& result);

}  // namespace eigenwhite
