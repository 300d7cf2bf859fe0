#include "kernels/eigh.hpp"

#include <Eigen/Eigenvalues>

#include "runtime/pool.hpp"

namespace eigenwhite {

bool eigh(const double* matrix, Index n, double* values, double* vectors) {
  using Eigen::Map, Eigen::MatrixXd;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(Map<const MatrixXd>(matrix, n, n));
  Map<Eigen::VectorXd>(values, n) = solver.eigenvalues().reverse();
  Map<MatrixXd>(vectors, n, n) = solver.eigenvectors().rowwise().reverse();
  return solver.info() == Eigen::Success;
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
