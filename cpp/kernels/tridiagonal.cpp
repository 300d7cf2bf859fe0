#include "kernels/tridiagonal.hpp"

#include <Eigen/Householder>
#include <cmath>

#include "kernels/microkernel.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Arithmetic = Floating<double>;
using P = Packet<double>;
using Values = Eigen::Map<Eigen::VectorXd>;

constexpr Index kW = kLanes<double>, kColumns = kPanel<Arithmetic>;
constexpr Index kRowsPerWorker = 128;  // with fewer, a step is shorter than its hand-over
constexpr Index kDealtRows = 16;       // go to each worker in turn, the same on every step
constexpr Index kMostDelayed = 16;     // steps whose updates are made together

// The upper triangle, with whole blocks on the diagonal. Each strip of kBlockRows rows is one
// stream, in which their packets take turns.
class Triangle {
 public:
  explicit Triangle(Index order) : order_(order) { values_.reserve(start(order)); }

  static Index first_column(Index row) { return row / kBlockRows * kBlockRows; }

  // The packet of this row that starts at column j.
  double* at(Index row, Index j) const {
    const Index top = first_column(row);
    return values_.data() + start(top) + (j - top) * kBlockRows + (row - top) * kW;
  }

  // y += A u, for the strip at `top` and its mirror image.
  void multiply_strip(Index top, const double* u, double* y) const {
    const double* a = at(top, top);
    const Index end = order_;
    P own[kBlockRows], dots[kBlockRows] = {};
    unrolled<kBlockRows>([&](auto i) { own[i] = pset1<P>(u[top + i]); });
    const auto step = [&](Index j, P mirrored) {
      const P uj = ploadu<P>(u + j);
      unrolled<kBlockRows>([&](auto i) {
        const P value = in_register(ploadu<P>(a + i * kW));
        dots[i] = pmadd(value, uj, dots[i]);
        mirrored = pmadd(value, own[i], mirrored);
      });
      a += kBlockRows * kW;
      return mirrored;
    };
    Index j = top;
    for (; j < top + kBlockRows; j += kW) step(j, P{});
    for (; j < end; j += kW) pstoreu(y + j, step(j, ploadu<P>(y + j)));
    unrolled<kBlockRows>([&](auto i) { y[top + i] += predux(dots[i]); });
  }

  // A[rows, :] -= left' right, where both are packed in panels of `depth` rows.
  EIGENWHITE_BLOCK_FUNCTION void update(Range rows, const double* left, const double* right,
                                        Index depth) const {
    for (Index j = rows.first / kColumns * kColumns; j < order_; j += kColumns) {
      for (Index top = rows.first; top < std::min(rows.end(), j + kColumns); top += kBlockRows) {
        const double* const own = left + top / kColumns * kColumns * depth + top % kColumns;
        double* const strip = at(top, top);
        multiply<Arithmetic, kBlockRows, kBlockPackets>(own, 1, kColumns, right + j * depth, depth)
            .for_each([&](Index i, Index packet, P sum) {
              const Index column = j + packet * kW;
              if (column < top || column >= order_) return;
              double* const to = strip + (column - top) * kBlockRows + i * kW;
              pstoreu(to, ploadu<P>(to) - sum);
            });
      }
    }
  }

 private:
  Index start(Index top) const { return top * order_ - top * (top - kBlockRows) / 2; }

  const Index order_;
  Buffer<double> values_;
};

// Step k's reflector v changes the matrix by -(v w' + w v'). Those changes wait, so that most steps
// only read the triangle, and a few of them are then made as one product.
class Reduction {
 public:
  Reduction(const double* matrix, Index n, double unit)
      : n_(n),
        order_(round_up(n, kBlockRows)),
        pitch_(round_up(n, 2 * kColumns * kBlockRows) + kCacheLine / sizeof(double)),
        threads_(std::clamp<Index>(n / kRowsPerWorker, 1, num_threads())),
        triangle_(order_) {
    waiting_ = vectors_.filled((6 * kMostDelayed + threads_) * pitch_, 0);
    panels_ = waiting_ + 2 * kMostDelayed * pitch_, sums_ = panels_ + 4 * kMostDelayed * pitch_;
    for_each_share(0, [&](Range rows, double* row) {
      for (Index i = rows.first; i < rows.end(); ++i) {
        const Index first = Triangle::first_column(i);
        for (Index j = first; j < i && i < n; ++j) row[j] = matrix[j * n + i] * (1 / unit);
        for (Index j = i; j < n; ++j) row[j] = matrix[i * n + j] * (1 / unit);
        for (Index j = first; j < order_; j += kW)
          pstoreu(triangle_.at(i, j), i < n ? ploadu<P>(row + j) : P{});
      }
    });
  }

  void run(Tridiagonal& result) {
    for (Index k = 0;; ++k) {
      const Index first = Triangle::first_column(k), rest = n_ - k - 1;
      double *const v = waiting(depth_), *const w = waiting(depth_ + 1);
      double amounts[2 * kMostDelayed];
      for (Index j = first; j < order_; j += kW) pstoreu(v + j, ploadu<P>(triangle_.at(k, j)));
      for (Index d = 0; d < depth_; ++d) amounts[d ^ 1] = waiting(d)[k];
      subtract_waiting(amounts, first, v);
      result.diagonal[k] = v[k];
      if (rest == 0) return;

      Values reflector(v + k + 1, rest), change(w + k + 1, rest);
      double factor;
      reflector.makeHouseholderInPlace(factor, result.off_diagonal[k]);
      std::fill(v, v + k + 1, 0.0);
      reflector[0] = 1;
      result.q.set(k, factor, v);

      multiply(k + 1, v, w);
      for (Index d = 0; d < depth_; ++d)
        amounts[d ^ 1] = Values(waiting(d) + k + 1, rest).dot(reflector);
      subtract_waiting(amounts, first, w);
      change = factor * (change - factor / 2 * change.dot(reflector) * reflector);
      std::fill(w, w + k + 1, 0.0);
      // A small triangle is cheap to update, and the waiting vectors cost as much as ever.
      if ((depth_ += 2) >= (rest > 512 ? 2 * kMostDelayed : kMostDelayed)) update(k + 1);
    }
  }

 private:
  double* waiting(Index d) const { return waiting_ + d * pitch_; }  // v, w, v, w, ...
  Index workers_from(Index row) const {
    return std::clamp<Index>((n_ - row) / kRowsPerWorker, 1, threads_);
  }

  // Calls visit(rows, sums) for the rows from this one on, with each worker's own cleared vector.
  // The direction alternates, so a pass starts with what the last one left in the cache.
  template <class Visit>
  void for_each_share(Index row, Visit visit) {
    const Index workers = workers_from(row), first = Triangle::first_column(row);
    const Index lowest = row / kDealtRows, count = ceil_div(order_, kDealtRows) - lowest;
    backwards_ = !backwards_;
    checkpoint();
    parallel_for(workers, workers, [&](Index share, int) {
      double* const sums = sums_ + share * pitch_;
      std::fill(sums + first, sums + order_, 0.0);
      for (Index turn = 0; turn < count; ++turn) {
        const Index hand = lowest + (backwards_ ? count - 1 - turn : turn);
        if (workers > 1 && hand % workers != share) continue;
        const Index top = std::max(first, hand * kDealtRows);
        visit(Range{top, std::min(order_, (hand + 1) * kDealtRows) - top}, sums);
      }
    });
  }

  // y = A u from this row on, without the waiting changes.
  void multiply(Index row, const double* u, double* y) {
    for_each_share(row, [&](Range rows, double* sums) {
      for (Index top = rows.first; top < rows.end(); top += kBlockRows)
        triangle_.multiply_strip(top, u, sums);
    });
    Values total(y + row, n_ - row);
    total = Values(sums_ + row, n_ - row);
    for (Index share = 1; share < workers_from(row); ++share)
      total += Values(sums_ + share * pitch_ + row, n_ - row);
  }

  // y -= sum of amounts[d] * waiting(d), from column `first` on.
  void subtract_waiting(const double* amounts, Index first, double* y) const {
    constexpr Index kPackets = 4;  // which the pitch has room to overrun by
    for (Index j = first / (kPackets * kW) * (kPackets * kW); j < order_; j += kPackets * kW) {
      P sums[2][kPackets] = {};
      for (Index d = 0; d < depth_; d += 2) {
        unrolled<2 * kPackets>([&](auto i) {
          P& sum = sums[i / kPackets][i % kPackets];
          sum = pmadd(pset1<P>(amounts[d + i / kPackets]),
                      ploadu<P>(waiting(d + i / kPackets) + j + i % kPackets * kW), sum);
        });
      }
      unrolled<kPackets>([&](auto i) {
        pstoreu(y + j + i * kW, ploadu<P>(y + j + i * kW) - (sums[0][i] + sums[1][i]));
      });
    }
  }

  void update(Index row) {
    const Index depth = std::exchange(depth_, 0);
    double *const left = panels_, *const right = panels_ + depth * pitch_;
    for (Index j = row / kColumns * kColumns; j < order_; j += kColumns) {
      for (Index d = 0; d < depth; ++d) {
        std::copy_n(waiting(d) + j, kColumns, left + j * depth + d * kColumns);
        std::copy_n(waiting(d) + j, kColumns, right + j * depth + (d ^ 1) * kColumns);
      }
    }
    for_each_share(row, [&](Range rows, double*) { triangle_.update(rows, left, right, depth); });
  }

  const Index n_, order_, pitch_, threads_;
  const Triangle triangle_;
  Buffer<double> vectors_;
  double *waiting_, *panels_, *sums_;
  Index depth_ = 0;  // how many vectors are waiting
  bool backwards_ = false;
};

// A power of two keeps the squares in range, and changes no digit.
double unit_of(const double* matrix, Index n) {
  double largest = 0;
  for (Index i = 0; i < n; ++i) {
    const Eigen::Map<const Eigen::ArrayXd> row(matrix + i * (n + 1), n - i);
    largest = std::max(largest, row.abs().maxCoeff());
  }
  int exponent = 0;
  std::frexp(largest, &exponent);
  return std::ldexp(1.0, std::clamp(exponent, -1000, 1000));
}

}  // namespace

Tridiagonal::Tridiagonal(const double* matrix, Index n)
    : unit(unit_of(matrix, n)), diagonal(n), off_diagonal(n - 1), q(n) {
  Reduction(matrix, n, unit).run(*this);
}

}  // namespace eigenwhite
