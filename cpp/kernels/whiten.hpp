// The whole of a whitening, for many small problems that are plainly sound.
#pragma once

#include "kernels/samples.hpp"

namespace eigenwhite {

enum class Form { zca, pca, cholesky, standardize };

// The gain for an eigenvalue v is ((1 - shrinkage) v + shrinkage * mean + eps)^-1/2.
struct Recipe {
  Form form;
  bool correlation;
  Index components;  // or 0 for all
  double eps, shrinkage;

  // What "plainly sound" means, as the caller has decided it.
  double condition;   // the most that variances, or regularised eigenvalues, may differ
  double negligible;  // an eigenvalue under this share of the regularisation may be null or not
  double clearance;   // any other must be this many times the variance of the values' rounding
  int fewest_bits;    // that a float's value may have been rounded to
  double range;       // deviations must be within this factor of 1
};

// Problem p's samples are `first`'s, moved by problems.offset(p) bytes. Its results follow those of
// problem p - 1 in `out`. Where sound[p] is false, they were not found.
void whiten(const Samples& first, const Axes& problems, const Recipe& recipe, const Samples& out,
            bool* sound);

}  // namespace eigenwhite
