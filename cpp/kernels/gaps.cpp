#include "kernels/gaps.hpp"

#include <Eigen/Core>
#include <cmath>
#include <vector>

#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Eigen::Map;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using Places = Map<const Eigen::Array<Index, Eigen::Dynamic, 1>>;

// Calls fill(sample, its gaps, its weight, total) for each sample with gaps, which are set to zero
// first. Each fixed chunk has its own `fill` and its own total, and those are added in order.
template <class Fill>
void for_each_gappy(const Gappy& samples, double cycles_each, double* total, Index total_size,
                    const Fill& fill) {
  const Range all{0, samples.n};
  const int workers = workers_for(cycles_each * all.size);
  const Index share = std::max<Index>(1, ceil_div(all.size, workers));
  MatrixXd totals = MatrixXd::Zero(total ? total_size : 0, workers);
  parallel_for(all.pieces(share), workers, [&](Index chunk, int) {
    Fill own = fill;
    std::vector<Index> gaps;
    const Range mine = all.piece(chunk, share);
    for (Index i = mine.first; i < mine.end(); ++i) {
      if (i % 64 == 0) checkpoint();
      Map<VectorXd> sample(samples.values + i * samples.d, samples.d);
      gaps.clear();
      for (Index j = 0; j < samples.d; ++j) {
        if (std::isnan(sample[j])) sample[j] = 0, gaps.push_back(j);
      }
      if (gaps.empty()) continue;
      own(sample, Places(gaps.data(), gaps.size()), samples.weights ? samples.weights[i] : 1.0,
          total ? totals.col(chunk).data() : nullptr);
    }
  });
  for (Index chunk = 1; chunk < workers; ++chunk) totals.col(0) += totals.col(chunk);
  if (total) Map<VectorXd>(total, total_size) = totals.col(0);
}

// Inverts a positive definite matrix in place, by sweeping each pivot in turn. Most are so small
// that a factorisation's set-up would outlast this.
void invert(Map<MatrixXd> matrix) {
  for (Index p = 0; p < matrix.rows(); ++p) {
    const double inverse = 1 / matrix(p, p);
    for (Index j = 0; j < matrix.rows(); ++j) {
      if (j == p) continue;
      const double share = matrix(p, j) * inverse;
      matrix.col(j) -= share * matrix.col(p);
      matrix(p, j) = share;
    }
    matrix.col(p) *= -inverse;
    matrix(p, p) = inverse;
  }
}

}  // namespace

// With P the precision, the gaps m have the covariance inv(P_mm), and the mean -inv(P_mm) P_m. y.
void fill_gaps(const Gappy& samples, const double* precision, double* unsure) {
  const Index d = samples.d;
  const Map<const MatrixXd> p(precision, d, d);
  const auto fill = [&, store = std::vector<double>()](auto sample, Places gaps, double weight,
                                                       double* total) mutable {
    const Index m = gaps.size();
    store.resize(m * (m + 1));
    Map<MatrixXd> covariance(store.data(), m, m);
    Map<VectorXd> pull(store.data() + m * m, m);
    for (Index j = 0; j < m; ++j) {
      pull[j] = p.col(gaps[j]).dot(sample);
      for (Index i = 0; i < m; ++i) covariance(i, j) = p(gaps[i], gaps[j]);
    }
    invert(covariance);
    for (Index j = 0; j < m; ++j) {
      sample[gaps[j]] = -covariance.col(j).dot(pull);
      for (Index i = 0; total && i < m; ++i)
        total[gaps[j] * d + gaps[i]] += weight * covariance(i, j);
    }
  };
  for_each_gappy(samples, 4.0 * d + d * d / 8.0, unsure, d * d, fill);
}

// With G = U_m' U_m and K = inv(noise / excess + I - G), the gaps have the mean U_m K U' y, and the
// covariance noise (I + U_m K U_m').
void fill_gaps(const Gappy& samples, const double* axes, const double* excess, Index k,
               double noise, double* unsure) {
  const Index d = samples.d;
  const Map<const MatrixXd> u(axes, k, d);
  const VectorXd ridge = 1 + noise / Map<const Eigen::ArrayXd>(excess, k);
  const auto fill = [&, own = MatrixXd(), overlap = MatrixXd(), core = MatrixXd(),
                     turn = MatrixXd()](auto sample, Places gaps, double weight,
                                        double* total) mutable {
    own = u(Eigen::placeholders::all, gaps);
    overlap.noalias() = own * own.transpose();
    core = -overlap;
    core.diagonal() += ridge;
    invert(Map<MatrixXd>(core.data(), k, k));
    const VectorXd scores = core * (u * sample);
    for (Index j = 0; j < gaps.size(); ++j) sample[gaps[j]] = own.col(j).dot(scores);
    if (!total) return;
    turn.noalias() = overlap * core;
    total[d * k] += weight * noise * (turn.trace() + gaps.size());
    turn.diagonal().array() += 1;
    own = (weight * noise * turn) * own;
    Map<MatrixXd>(total, k, d)(Eigen::placeholders::all, gaps) += own;
  };
  for_each_gappy(samples, 1.0 * d * k, unsure, d * k + 1, fill);
}

}  // namespace eigenwhite
