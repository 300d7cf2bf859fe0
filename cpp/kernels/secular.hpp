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

  Index size() const { return poles_.size(); }
  double value(Index j) const { return origins_[j] + offsets_[j]; }
  // The unit eigenvector for value(j) is z_i / (pole_i - value(j)) times the factor returned.
  double vector(Index j, Eigen::ArrayXd& result) const;

  // Over an interval that holds some neighbouring roots, the entries for poles far from it are
  // smooth in the root. Their values at this many Chebyshev nodes give them all, to rounding.
  static constexpr Index kNodes = 28;
  struct Interval {
    double origin, radius;  // it runs from the origin, for two radii
    Range near;             // the poles that aren't far
  };
  Interval interval_of(Range roots) const;
  // z_i / (pole_i - the node) for the far poles, and 0 for the near ones.
  void far_entries(const Interval& interval, Index node, Eigen::ArrayXd& result) const;
  // The kNodes weights that interpolate at root j, times a factor.
  void node_weights(const Interval& interval, Index j, double factor, double* weights) const;

 private:
  void find_root(Index j, const Eigen::ArrayXd& squares);
  void refit(Range some, const Eigen::ArrayXd& z);

  // A root is kept as its offset from the nearer pole, so its distance from any pole is accurate.
  Eigen::ArrayXd poles_, origins_, offsets_, z_;
};

}  // namespace eigenwhite
