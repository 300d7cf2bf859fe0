#include "kernels/scatter_columns.hpp"

#include <atomic>
#include <cmath>

#include "kernels/load.hpp"
#include "runtime/pool.hpp"
#include "runtime/underflow.hpp"

namespace eigenwhite {
namespace {

constexpr Index kMostOrder = 100;
constexpr Index kRows = 4;  // of a block of the result

template <class Arithmetic>
class ColumnScatter {
  using Real = typename Arithmetic::Real;
  using Lane = typename Arithmetic::Lane;
  using Register = typename Arithmetic::Register;
  using P = Packet<Real>;
  static constexpr bool kRounded = std::is_same_v<Lane, float>;
  static constexpr Index kW = kWidth<Arithmetic>, kStep = kW * Arithmetic::kGroup;
  // Products summed in each lane.
  static constexpr Index kChain = kTileDepth / (std::is_same_v<Lane, double> ? 2 : 4);
  // `spread` is on the scale of chains of kTileDepth. A quarter of that more than halves the error.
  static constexpr double kSpreadShare = 0.5;
  static constexpr Index kTileRows = kChain * kStep, kStride = tile_stride<Real>(kTileRows);

  struct Scratch {
    LoadScratch raw;
    Buffer<Real> tile;
  };

 public:
  explicit ColumnScatter(const ScatterJob& job)
      : job_(job), loader_(job.operand), rows_{0, job.depth()}, order_(job.order()) {}

  bool run(const ScatterResult& result) {
    const Index tiles = rows_.pieces(kTileRows), d = order_;
    const int workers = workers_for(rows_.size * d * (d / (4.0 * kStep) + 3.0 / kW));
    // Fixed chunks of rows, reduced in order. Spare chunks even out the threads' pace.
    const Index chunks = workers == 1 ? 1 : std::min<Index>(tiles, 4 * workers);
    // For each: the products by row, then the sums, then the squares of `spread`.
    Eigen::ArrayXXd totals(d * (d + 2) + kCacheLine / sizeof(double), chunks);
    parallel_for(chunks, workers, [&](Index chunk, int) {
      const Index first = tiles * chunk / chunks;
      totals.col(chunk).setZero();
      accumulate({first, tiles * (chunk + 1) / chunks - first}, totals.col(chunk).data());
    });
    for (Index chunk = 1; chunk < chunks; ++chunk) totals.col(0) += totals.col(chunk);
    const double *const products = totals.data(), *const sums = products + d * d;
    for (Index i = 0; i < d; ++i) {
      for (Index j = 0; j <= i; ++j) {
        result.matrix[i * d + j] = result.matrix[j * d + i] =
            products[i * d + j] - Arithmetic::kRightBias * sums[i];
      }
      if (result.sums) result.sums[i] = sums[i];
      if (result.spread) result.spread[i] = kSpreadShare * std::sqrt(sums[d + i]);
    }
    return underflowed_;
  }

 private:
  void accumulate(Range tiles, double* totals) {
    Borrowed<Scratch> scratch;
    Real* const tile = scratch.tile.reserve(order_ * kStride);
    const Range all{0, order_};
    double *const sums = totals + order_ * order_, *const spread = sums + order_;
    double before[kMostOrder] = {};
    const UnderflowWatch watch(underflowed_);
    for (Index t = tiles.first; t < tiles.end(); ++t) {
      if (t % 256 == 255) checkpoint();
      const Range rows = rows_.piece(t, kTileRows), next = rows_.piece(t + 1, kTileRows);
      job_.transposed ? loader_.load(all, rows, tile, kStride, scratch.raw)
                      : loader_.load_transposed(rows, all, tile, kStride, scratch.raw);
      const Real factor = dither<Arithmetic>(t);
      prepare(tile, rows, factor, sums);
      Lookahead ahead(loader_.samples(), job_.transposed ? all : next, job_.transposed ? next : all,
                      1 + order_ * order_ / (2 * kRows * Arithmetic::kPackets));
      multiply_columns(tile, ceil_div(rows.size, kStep), 1 / (1.0 * factor * factor), totals,
                       ahead);
      for (Index j = 0; kRounded && j < order_; ++j) {
        const double now = totals[j * (order_ + 1)], added = now - std::exchange(before[j], now);
        spread[j] += added * added;
      }
    }
  }

  // Turns each column of the tile into lanes, in place, and adds its weighted values to `sums`.
  void prepare(Real* tile, Range rows, Real factor, double* sums) const {
    const Index loaded = round_up(rows.size, kW),
                padded = round_up(rows.size, kPacketsPerPass * kW);
    Real roots[kTileRows];
    const bool weighted = job_.weights;
    if (weighted) set_roots(job_.weights, rows, padded, roots);
    const double undo = 1.0 / factor;
    for (Index j = 0; j < order_; ++j, tile += kStride) {
      std::fill(tile + loaded, tile + padded, Real{0});
      P sum{};
      for (Index i = 0; i < padded; i += kPacketsPerPass * kW) {
        P values[kPacketsPerPass];
        unrolled<kPacketsPerPass>([&](auto k) { values[k] = ploadu<P>(tile + i + k * kW); });
        sum += weigh_pass<Arithmetic>(values, pset1<P>(factor), weighted,
                                      [&](Index k) { return ploadu<P>(roots + i + k * kW); });
        if (std::is_same_v<Lane, double> && !weighted) continue;
        unrolled<kPacketsPerPass / Arithmetic::kGroup>([&](auto k) {
          write(tile + i / Arithmetic::kGroup + k * kW,
                Arithmetic::merge(values + k * Arithmetic::kGroup));
        });
      }
      sums[j] += undo * sum_of_lanes<Real>(sum);
    }
  }

  // The lower triangle, by blocks. The ragged band comes first, where it is shortest.
  void multiply_columns(const Real* tile, Index steps, double factor, double* totals,
                        Lookahead& ahead) const {
    for (Index top = 0, end = (order_ - 1) % kRows + 1; top < order_; top = end, end += kRows) {
      for (Index left = 0; left < end; left += Arithmetic::kPackets) {
        ahead.step();
        with_count<kRows>(end - top, [&](auto rows) {
          with_count<Arithmetic::kPackets>(end - left, [&](auto columns) {
            add_block<rows, columns>(tile + top * kStride, tile + left * kStride, steps, factor,
                                     totals + top * order_ + left, order_);
          });
        });
      }
    }
  }

  template <Index Rows, Index Columns>
  EIGENWHITE_BLOCK_FUNCTION static void add_block(const Real* left, const Real* right, Index steps,
                                                  double factor, double* totals, Index order) {
    BlockSums<Arithmetic, Rows, Columns> sums;
    do {
      sums.add([&](auto i) { return in_register(read<Register>(left + i * kStride)); },
               [&](auto j) { return in_register(read<Register>(right + j * kStride)); });
      left += kW, right += kW;
    } while (--steps > 0);
    sums.for_each([&](Index i, Index j, Register sum) {
      totals[i * order + j] += factor * sum_of_lanes<Lane>(sum);
    });
  }

  const ScatterJob& job_;
  const Loader<Real> loader_;
  const Range rows_;
  const Index order_;
  std::atomic<bool> underflowed_{false};
};

}  // namespace

// The limits are measured. Exact products are quick, so transposing for them seldom pays.
bool suits_columns(const ScatterJob& job, Products products) {
  const bool exact = products == Products::exact;
  const Index most = job.by_column() ? (exact ? 64 : kMostOrder) : (exact ? 7 : 52);
  // Adding up each register's lanes takes as long as some dozens of rows.
  return job.order() <= most && job.depth() >= std::max<Index>(32, 3 * job.order());
}

template <class Arithmetic>
bool scatter_columns(const ScatterJob& job, const ScatterResult& result) {
  return ColumnScatter<Arithmetic>(job).run(result);
}

template bool scatter_columns<Exact<kAlwaysFused>>(const ScatterJob&, const ScatterResult&);
template bool scatter_columns<Floating<float>>(const ScatterJob&, const ScatterResult&);
template bool scatter_columns<Floating<double>>(const ScatterJob&, const ScatterResult&);

}  // namespace eigenwhite
