#include "kernels/eigh_lanes.hpp"

namespace eigenwhite {
namespace {

using Eigen::internal::pabs;
using Eigen::internal::psqrt;

constexpr int kMostSweeps = 40;   // for each eigenvalue; two or three are usual
constexpr double kTiny = 1e-290;  // keeps a sum of squares from being zero

}  // namespace

LaneEigensolver::LaneEigensolver(Index n) : n_(n) {
  matrix_ = reinterpret_cast<P*>(store_.reserve(n * (2 * n + 3) * kLanes<double>));
  vectors_ = matrix_ + n * n;
  diagonal_ = vectors_ + n * n, beside_ = diagonal_ + n, spare_ = beside_ + n;
}

void LaneEigensolver::set(Index lane, const double* matrix) {
  for (Index i = 0; i < n_; ++i) {
    for (Index j = i; j < n_; ++j) matrix_[i * n_ + j][lane] = matrix[i * n_ + j];
  }
}

// matrix = Q T Q' by reflectors I - v v', which replace the rows. Leaves Q' in `vectors_`.
void LaneEigensolver::tridiagonalize() {
  const Index n = n_;
  P* const w = spare_;
  for (Index k = 0; k < n; ++k) {
    P* const v = matrix_ + k * n;
    diagonal_[k] = v[k];
    if (k + 1 < n) beside_[k] = v[k + 1];
    if (k + 2 >= n) continue;
    P squares{};
    for (Index j = k + 1; j < n; ++j) squares += v[j] * v[j];
    const P length = psqrt<Packet<double>>(squares);
    beside_[k] = v[k + 1] < 0 ? length : -length;
    v[k + 1] -= beside_[k];
    const P factor = 1 / psqrt<Packet<double>>(kTiny - beside_[k] * v[k + 1]);
    for (Index j = k + 1; j < n; ++j)
      v[j] = squares > 1e30 * kTiny ? v[j] * factor : P{}, w[j] = P{};
    for (Index i = k + 1; i < n; ++i) {
      const P* const row = matrix_ + i * n;
      P sum = row[i] * v[i];
      for (Index j = i + 1; j < n; ++j) sum += row[j] * v[j], w[j] += row[j] * v[i];
      w[i] += sum;
    }
    P along{};
    for (Index j = k + 1; j < n; ++j) along += w[j] * v[j];
    for (Index j = k + 1; j < n; ++j) w[j] -= along / 2 * v[j];
    for (Index i = k + 1; i < n; ++i) {
      for (Index j = i; j < n; ++j) matrix_[i * n + j] -= v[i] * w[j] + w[i] * v[j];
    }
  }
  for (Index i = 0; i < n * n; ++i) vectors_[i] = P{};
  for (Index i = 0; i < n; ++i) vectors_[i * (n + 1)] += 1;
  for (Index k = n - 3; k >= 0; --k) {
    const P* const v = matrix_ + k * n;
    for (Index i = k + 1; i < n; ++i) {
      P* const row = vectors_ + i * n;
      P along{};
      for (Index j = k + 1; j < n; ++j) along += row[j] * v[j];
      for (Index j = k + 1; j < n; ++j) row[j] -= along * v[j];
    }
  }
}

// On the leading `size` rows, T - shift = Q R becomes R Q + shift. With the shift explicit, a lane
// whose matrix has split needs no case of its own.
void LaneEigensolver::sweep(Index size, P shift) {
  P pivot = diagonal_[0] - shift, earlier_cosine = P{} + 1, earlier_sine{};
  for (Index i = 0; i + 1 < size; ++i) {
    const P below = beside_[i], next = diagonal_[i + 1] - shift;
    const P squares = pivot * pivot + below * below;
    const P length = psqrt<Packet<double>>(squares), inverse = 1 / length;
    const P cosine = squares > kTiny ? pivot * inverse : P{} + 1;
    const P sine = squares > kTiny ? below * inverse : P{};
    const P above = earlier_cosine * below;
    if (i > 0) beside_[i - 1] = earlier_sine * length;
    diagonal_[i] = earlier_cosine * pivot + sine * (cosine * above + sine * next) + shift;
    pivot = cosine * next - sine * above;
    earlier_cosine = cosine, earlier_sine = sine;
    P *const first = vectors_ + i * n_, *const second = first + n_;
    for (Index j = 0; j < n_; ++j) {
      const P a = first[j], b = second[j];
      first[j] = pmadd<Packet<double>>(cosine, a, sine * b);
      second[j] = pmadd<Packet<double>>(cosine, b, -sine * a);
    }
  }
  beside_[size - 2] = earlier_sine * pivot;
  diagonal_[size - 1] = earlier_cosine * pivot + shift;
}

bool LaneEigensolver::solve() {
  using Lanes = Packet<double>;
  tridiagonalize();
  Lanes tolerance{};
  for (Index i = 0; i < n_; ++i) tolerance = pmax(tolerance, pabs<Lanes>(0x1p-53 * diagonal_[i]));
  for (Index last = n_ - 1; last > 0; --last) {
    for (int sweeps = 0;; ++sweeps) {
      const P link = beside_[last - 1], half = (diagonal_[last - 1] - diagonal_[last]) / 2;
      if (Eigen::internal::predux_max<Lanes>(pabs<Lanes>(link) - tolerance) <= 0) break;
      if (sweeps == kMostSweeps) return false;
      // Wilkinson's shift: the eigenvalue of the last 2 x 2 block that is nearer its corner.
      const P root = psqrt<Lanes>(half * half + link * link + kTiny);
      sweep(last + 1, diagonal_[last] - link * link / (half < 0 ? half - root : half + root));
    }
  }
  return true;
}

void LaneEigensolver::get(Index lane, double* values, double* vectors) const {
  for (Index i = 0; i < n_; ++i) {
    const double value = diagonal_[i][lane];
    Index place = 0;
    for (Index j = 0; j < n_; ++j)
      place += j < i ? diagonal_[j][lane] >= value : diagonal_[j][lane] > value;
    values[place] = value;
    for (Index j = 0; j < n_; ++j) vectors[place * n_ + j] = vectors_[i * n_ + j][lane];
  }
}

}  // namespace eigenwhite
