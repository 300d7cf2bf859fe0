#include "kernels/eigh.hpp"

#include <Eigen/Eigenvalues>

#include "runtime/pool.hpp"

namespace eigenwhite {

namespace {

using Eigen::Map;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Solver = Eigen::SelfAdjointEigenSolver<MatrixXd>;

bool descending(const Solver& solver, Index n, double* values, double* vectors) {
  Map<VectorXd>(values, n) = solver.eigenvalues().reverse();
  Map<MatrixXd>(vectors, n, n) = solver.eigenvectors().rowwise().reverse();
  return solver.info() == Eigen::Success;
}

}  // namespace

bool eigh(const double* matrix, Index n, double* values, double* vectors) {
  return descending(Solver(Map<const MatrixXd>(matrix, n, n)), n, values, vectors);
}

bool tridiagonal_eigh(const double* diagonal, const double* off_diagonal, Index n, double* values,
                      double* vectors) {
  const Map<const VectorXd> along(diagonal, n), beside(off_diagonal, n - 1);
  return descending(Solver().computeFromTridiagonal(along, beside), n, values, vectors);
}

void orient(double* rows, Index count, Index length, double* signs) {
  parallel_for(count, workers_for(1.0 * count * length), [&](Index i, int) {
    Eigen::Map<Eigen::ArrayXd> row(rows + i * length, length);
    const double threshold = row.abs().maxCoeff() - kSignTie;
    Index first = 0;
    while (first + 1 < length && std::abs(row[first]) < threshold) ++first;
    signs[i] = row[first] < 0 ? -1 : 1;
    if (signs[i] < 0) row = 0 - row;
  });
}

}  // namespace eigenwhite
