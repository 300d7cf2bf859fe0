// Small symmetric eigenproblems, one in each lane of a packet. Solved singly, they would spend most
// of their time waiting for square roots and quotients.
#pragma once

#include "kernels/simd.hpp"
#include "runtime/buffer.hpp"

namespace eigenwhite {

class LaneEigensolver {
 public:
  explicit LaneEigensolver(Index n);

  // Every lane must be set, to a matrix whose largest values are between 1e-100 and 1e100.
  void set(Index lane, const double* matrix);
  // Returns whether all converged.
  bool solve();
  // As eigh() gives them.
  void get(Index lane, double* values, double* vectors) const;

 private:
  using P = Vector<double, kLanes<double>>;

  void tridiagonalize();
  void sweep(Index size, P shift);

  const Index n_;
  Buffer<double> store_;
  P *matrix_, *vectors_, *diagonal_, *beside_, *spare_;  // beside_[i] links i and i + 1
};

}  // namespace eigenwhite
