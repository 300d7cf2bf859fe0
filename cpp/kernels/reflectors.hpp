// An orthogonal matrix Q = H_0 H_1 ... of order n, where H_i = I - factor_i v_i v_i'.
// v_i is 0 up to index i, and 1 at i + 1.
#pragma once

#include <vector>

#include "runtime/buffer.hpp"

namespace eigenwhite {

class Reflectors {
 public:
  static constexpr Index kGroup = 32;  // applied together

  explicit Reflectors(Index n);

  // `v` has all n values, and zeros after them up to a multiple of 8.
  void set(Index i, double factor, const double* v);

  // Replaces each of `count` rows of n values, x, by Q x.
  void apply(double* rows, Index count) const;

 private:
  Index n_;
  std::vector<double> factors_;
  std::vector<Index> starts_;  // of each group's strips
  Buffer<double> strips_;
};

}  // namespace eigenwhite
