"""samples → moments → spectrum → gains → affine map: the steps that every estimator shares."""
