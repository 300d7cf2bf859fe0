"""The solvers, one a file, and the plan that tries them in turn."""
