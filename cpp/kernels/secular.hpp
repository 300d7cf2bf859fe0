// The eigenproblem of diag(poles) + z z', for poles that ascend strictly and z with no zeros.
#pragma once

#include <Eigen/Core>

#include "runtime/index.hpp"

namespace eigenwhite {

// Its eigenvalues are the roots of f(x) = 1 + sum of z_i^2 / (pole_i - x), one above each pole.
class Secular {
 public:
  Secular() = default;
  Secular(Eigen::ArrayXd poles, const Eigen::ArrayXd& z);

  double value(Index j) const { return origins_[j] + offsets_[j]; }
  // The unit eigenvector for value(j).
  void vector(Index j, Eigen::ArrayXd& result) const;

 private:
  void find_root(Index j, const Eigen::ArrayXd& squares);
  void refit(Range some, const Eigen::ArrayXd& z);

  // A root is kept as its offset from the nearer pole, so its distance from any pole is accurate.
  Eigen::ArrayXd poles_, origins_, offsets_, z_;
};

}  // namespace eigenwhite
