#include "kernels/tridiagonal.hpp"

#include <Eigen/Householder>
#include <cmath>
#include <vector>

#include "kernels/simd.hpp"
#include "runtime/buffer.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using P = Packet<double>;
using Values = Eigen::Map<Eigen::VectorXd>;

constexpr Index kW = kLanes<double>;
constexpr Index kRowsPerWorker = 320;  // with fewer, a step is shorter than its hand-over
constexpr Index kDealtRows = 16;       // go to each worker in turn, the same on every step

// The upper triangle, with whole kW x kW blocks on the diagonal. Each pair of rows is one stream
// of alternating packets.
class Triangle {
 public:
  explicit Triangle(Index order) : order_(order), pairs_(order / 2) {
    double* next = values_.reserve(order * (order + kW) / 2);
    for (Index row = 0; row < order; row += 2) {
      pairs_[row / 2] = next;
      next += 2 * (order - first_column(row));
    }
  }

  static Index first_column(Index row) { return row / kW * kW; }

  // The packet of this row that starts at column j.
  double* at(Index row, Index j) const {
    return pairs_[row / 2] + 2 * (j - first_column(row)) + row % 2 * kW;
  }

  // In one pass over two rows: A -= v w' + w v', and then y += A u for those rows and their mirror.
  void update_and_multiply(Index row, const double* v, const double* w, const double* u,
                           double* y) const {
    const Index first = first_column(row), end = order_;
    double* a = at(row, first);
    P own_v[2], own_w[2], own_u[2], dots[2] = {};
    unrolled<2>([&](auto i) {
      own_v[i] = pset1<P>(-v[row + i]), own_w[i] = pset1<P>(-w[row + i]);
      own_u[i] = pset1<P>(u[row + i]);
    });
    const auto step = [&](Index j, P mirrored) {
      const P vj = ploadu<P>(v + j), wj = ploadu<P>(w + j), uj = ploadu<P>(u + j);
      unrolled<2>([&](auto i) {
        const P value = pmadd(own_v[i], wj, pmadd(own_w[i], vj, ploadu<P>(a + i * kW)));
        pstoreu(a + i * kW, value);
        dots[i] = pmadd(value, uj, dots[i]);
        mirrored = pmadd(value, own_u[i], mirrored);
      });
      a += 2 * kW;
      return mirrored;
    };
    step(first, P{});
    for (Index j = first + kW; j < end; j += kW) pstoreu(y + j, step(j, ploadu<P>(y + j)));
    y[row] += predux(dots[0]), y[row + 1] += predux(dots[1]);
  }

 private:
  const Index order_;
  Buffer<double> values_;
  std::vector<double*> pairs_;
};

}  // namespace

// Each step's update waits for the next step's product, so that the two share a pass over memory.
double tridiagonalize(double* matrix, Index n, double* diagonal, double* off_diagonal,
                      double* factors) {
  const Index order = round_up(n, kW), pitch = round_up(n, 2 * kCacheLine / sizeof(double));
  const Index threads = std::clamp<Index>(n / kRowsPerWorker, 1, num_threads());
  Buffer<double> vectors;
  double* v = vectors.filled((3 + threads) * pitch, 0);
  double *u = v + pitch, *const w = u + pitch, *const y = w + pitch;

  // A power of two keeps the squares in range, and changes no digit.
  int exponent = 0;
  std::frexp(Values(matrix, n * n).lpNorm<Eigen::Infinity>(), &exponent);
  const double unit = std::ldexp(1.0, std::clamp(exponent, -1000, 1000));
  const Triangle triangle(order);
  for (Index row = 0; row < order; ++row) {
    const Index first = Triangle::first_column(row);
    if (row < n)
      Values(u, n).tail(n - first) = Values(matrix + row * n, n).tail(n - first) * (1 / unit);
    for (Index j = first; j < order; j += kW) {
      pstoreu(triangle.at(row, j), row < n ? ploadu<P>(u + j) : P{});
    }
  }

  for (Index k = 0;; ++k) {
    const Index first = Triangle::first_column(k), rest = n - k - 1;
    for (Index j = first; j < order; j += kW) {
      const P row = pmadd(pset1<P>(-w[k]), ploadu<P>(v + j), ploadu<P>(triangle.at(k, j)));
      pstoreu(u + j, pmadd(pset1<P>(-v[k]), ploadu<P>(w + j), row));
    }
    diagonal[k] = u[k];
    if (rest == 0) return unit;
    Values reflector(u + k + 1, rest);
    reflector.makeHouseholderInPlace(factors[k], off_diagonal[k]);
    std::fill(u + first, u + k + 1, 0.0);
    reflector[0] = 1;
    Values(matrix + k * n + k + 1, rest) = reflector;

    const Index workers = std::clamp<Index>(rest / kRowsPerWorker, 1, threads);
    checkpoint();
    parallel_for(workers, workers, [&](Index share, int) {
      double* const sums = y + share * pitch;
      std::fill(sums + first, sums + order, 0.0);
      for (Index row = (k + 1) / 2 * 2; row < n; row += 2) {
        if (workers == 1 || row / kDealtRows % workers == share)
          triangle.update_and_multiply(row, v, w, u, sums);
      }
    });
    Values update(w + k + 1, rest);
    update = Values(y + k + 1, rest);
    for (Index share = 1; share < workers; ++share)
      update += Values(y + share * pitch + k + 1, rest);
    update = factors[k] * (update - factors[k] / 2 * update.dot(reflector) * reflector);
    w[k] = 0;
    std::swap(u, v);
  }
}

}  // namespace eigenwhite
