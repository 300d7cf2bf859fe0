#pragma once

#include "kernels/samples.hpp"

namespace eigenwhite {

// How products are formed. Their sums over tiles are always kept in float64.
enum class Products {
  int16,  // of float32 values that are rounded, with a step for each column of each tile
  float32,
  float64,
  exact,  // in integers: the shifted values must be whole numbers in [-128, 127], unweighted
};

constexpr bool is_rounded(Products products) { return products <= Products::float32; }

// Samples whose products are summed before the sum moves to float64.
constexpr Index kTileDepth = 128;

// With y_i the operand's row i and w_i its weight. Null outputs are skipped.
struct ScatterResult {
  double* matrix;          // sum of w_i y_i y_i', D x D, both triangles
  double* sums = nullptr;  // sum of w_i y_i, D
  // D values that the matrix's error follows from. For float32, the root sum of squares of the
  // tiles' contributions to each diagonal value, since tiles round independently. For int16, the
  // square of each column's coarsest step.
  double* spread = nullptr;
};

// Null weights are all 1. Returns whether any product underflowed.
bool scatter(const Operand& operand, const double* weights, Products products,
             const ScatterResult& result);

// matrix(i, j) = y_i . y_j (N x N, both triangles).
void gram(const Operand& operand, Products products, double* matrix);

}  // namespace eigenwhite
