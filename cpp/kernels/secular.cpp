#include "kernels/secular.hpp"

#include <cmath>

#include "kernels/simd.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Eigen::ArrayXd;
using P = Packet<double>;

constexpr double kRoundoff = 0x1p-53;
constexpr int kMostSteps = 200;  // about 4 are usual, and halving alone would need fewer than this
constexpr Index kRootsPerTask = 64;

using Nodes = Eigen::Array<double, Secular::kNodes, 1>;

// In (-1, 1), with their barycentric weights.
const struct Chebyshev {
  Nodes nodes, weights;

  Chebyshev() {
    for (Index i = 0; i < nodes.size(); ++i) {
      const double angle = EIGEN_PI * (i + 0.5) / nodes.size();
      nodes[i] = std::cos(angle), weights[i] = std::sin(i % 2 ? -angle : angle);
    }
  }
} kChebyshev;

// Some of f's terms at origin + offset, and their derivative.
struct Terms {
  double sum, slope;
};

Terms terms_at(const double* poles, const double* squares, Range some, double origin,
               double offset) {
  P sums{}, slopes{};
  Index i = some.first;
  for (; i + kLanes<double> <= some.end(); i += kLanes<double>) {
    const P inverse = 1 / ((ploadu<P>(poles + i) - origin) - offset);
    const P term = ploadu<P>(squares + i) * inverse;
    sums += term, slopes = pmadd(term, inverse, slopes);
  }
  Terms terms{predux(sums), predux(slopes)};
  for (; i < some.end(); ++i) {
    const double inverse = 1 / ((poles[i] - origin) - offset), term = squares[i] * inverse;
    terms.sum += term, terms.slope += term * inverse;
  }
  return terms;
}

// The t in (0, gap) for which c - near / t + far / (gap - t) = 0.
double root_between(double c, double near, double far, double gap) {
  const double sum = c * gap + near + far, lean = c * gap - near + far;
  const double root = std::sqrt(lean * lean + 4 * near * far);
  return sum > 0 ? 2 * near * gap / (sum + root) : (sum - root) / (2 * c);
}

}  // namespace

Secular::Secular(ArrayXd poles, const ArrayXd& z)
    : poles_(std::move(poles)), origins_(z.size()), offsets_(z.size()), z_(z.size()) {
  const ArrayXd squares = z.square();
  const Range all{0, z.size()};
  const int workers = eager_workers_for(8.0 * all.size * all.size);
  parallel_for(all.pieces(kRootsPerTask), workers, [&](Index task, int) {
    const Range some = all.piece(task, kRootsPerTask);
    for (Index j = some.first; j < some.end(); ++j) find_root(j, squares);
  });
  parallel_for(all.pieces(kRootsPerTask), workers,
               [&](Index task, int) { refit(all.piece(task, kRootsPerTask), z); });
}

// Each step replaces the terms on either side of the root by one at the nearest pole there, with
// the same value and slope (Li, 1993). A step that would leave the bracket halves it instead.
void Secular::find_root(Index j, const ArrayXd& squares) {
  const Range below{0, j + 1}, above{j + 1, poles_.size() - j - 1};
  const bool last = above.size == 0;
  const double gap = last ? 2 * squares.sum() : poles_[j + 1] - poles_[j];
  // The root is at origin + side * t, with t between `low` and `high`.
  double origin = poles_[j], side = 1, t = gap / 2, low = 0, high = gap;
  for (int step = 0; step < kMostSteps; ++step) {
    Terms near = terms_at(poles_.data(), squares.data(), below, origin, side * t);
    Terms far = terms_at(poles_.data(), squares.data(), above, origin, side * t);
    const double f = 1 + near.sum + far.sum;
    if (std::abs(f) <= 8 * kRoundoff * (1 - near.sum + far.sum)) break;
    if (step == 0 && f < 0 && !last) origin = poles_[j + 1], side = -1;
    if (side < 0) std::swap(near, far);
    (side * f > 0 ? high : low) = t;
    const double rest = gap - t, c = side * f + t * near.slope - rest * far.slope;
    const double weight = t * t * near.slope;
    double next = last ? weight / c : root_between(c, weight, rest * rest * far.slope, gap);
    if (std::abs(next - t) <= 2 * kRoundoff * t) break;
    if (!(low < next && next < high)) next = low > 0 ? std::sqrt(low * high) : high / 2;
    if (!(low < next && next < high)) break;
    t = next;
  }
  origins_[j] = origin, offsets_[j] = side * t;
}

// The z for which the computed roots are exact. Its vectors are orthogonal however close those
// are (Gu and Eisenstat, 1995).
void Secular::refit(Range some, const ArrayXd& z) {
  using Part = Eigen::Array<double, Eigen::Dynamic, 1, 0, kRootsPerTask>;
  const Part poles = poles_.segment(some.first, some.size);
  Part squares = Part::Ones(some.size), apart;
  for (Index j = 0; j < poles_.size(); ++j) {
    apart = poles_[j] - poles;
    if (some.first <= j && j < some.end()) apart[j - some.first] = 1;
    squares *= ((origins_[j] - poles) + offsets_[j]) / apart;
  }
  z_.segment(some.first, some.size) = squares.sqrt() * z.segment(some.first, some.size).sign();
}

double Secular::vector(Index j, ArrayXd& result) const {
  result = z_ / ((poles_ - origins_[j]) - offsets_[j]);
  const double factor = 1 / result.matrix().norm();
  result *= factor;
  return factor;
}

// A far pole is two radii from the middle, so each node gains a factor of 2 + sqrt(3).
Secular::Interval Secular::interval_of(Range roots) const {
  const Index last = roots.end() - 1;
  const double origin = poles_[roots.first];
  const double radius = ((origins_[last] - origin) + offsets_[last]) / 2;
  const Index first = (poles_ - origin < -radius).count();
  return {origin, radius, {first, (poles_ - origin <= 3 * radius).count() - first}};
}

void Secular::far_entries(const Interval& interval, Index node, ArrayXd& result) const {
  result = z_ / ((poles_ - interval.origin) - interval.radius * (1 + kChebyshev.nodes[node]));
  result.segment(interval.near.first, interval.near.size) = 0;
}

// The barycentric formula. A root that falls on a node is moved by far less than rounding.
void Secular::node_weights(const Interval& interval, Index j, double factor,
                           double* weights) const {
  const double place = ((origins_[j] - interval.origin) + offsets_[j]) / interval.radius - 1;
  Eigen::Map<Nodes> terms(weights);
  terms = kChebyshev.weights / ((place - kChebyshev.nodes) + 1e-100);
  terms *= factor / terms.sum();
}

}  // namespace eigenwhite
