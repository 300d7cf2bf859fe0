#include "kernels/scatter_times.hpp"

#include "kernels/load.hpp"
#include "kernels/microkernel.hpp"
#include "kernels/project.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kStagedRows = 32;      // loaded once for both products
constexpr Index kDepth = 256;          // of a piece of V, which stays in the L1 cache
constexpr Index kPassesPerFlush = 16;  // whose products are summed before the sum moves to float64

template <class T>
class ScatterTimes {
  using Arithmetic = Floating<T>;
  using P = Packet<T>;
  static constexpr Index kW = kLanes<T>, kColumns = kPanel<Arithmetic>;

 public:
  ScatterTimes(const Operand& samples, const double* weights, const Operand& directions)
      : loader_(samples),
        weights_(weights),
        features_{0, samples.features()},
        columns_{0, directions.features()},
        panels_(columns_.pieces(kColumns)),
        height_(round_up(features_.size, std::max(kW, kMostRows))),
        stride_(tile_stride<T>(height_)) {
    pack(directions, packed_.reserve(packed_size<T>(features_.size, columns_.size)));
  }

  Index total_size() const { return panels_ * height_ * kColumns; }
  double total_at(const double* totals, Index feature, Index column) const {
    return totals[(column / kColumns * height_ + feature) * kColumns + column % kColumns];
  }

  void add(Range rows, double* totals) const {
    LoadScratch raw;
    Buffer<T> staged, along, recent;
    T* const stage = staged.filled(kStagedRows * stride_, 0);
    T* const sums = recent.filled(total_size(), 0);
    along.reserve(kStagedRows * kColumns);
    const Index passes = rows.pieces(kStagedRows);
    for (Index r = 0; r < passes; ++r) {
      const Range part = rows.piece(r, kStagedRows);
      loader_.load(part, features_, stage, stride_, raw);
      Lookahead ahead(loader_.samples(), rows.piece(r + 1, kStagedRows), features_,
                      panels_ * height_ / kBlockRows);
      for (Index p = 0; p < panels_; ++p) {
        with_packets<Arithmetic>(columns_.piece(p, kColumns).size, [&](auto packets) {
          there_and_back<packets>(stage, part, p, along.data(), sums + p * height_ * kColumns,
                                  ahead);
        });
      }
      if (r % kPassesPerFlush == kPassesPerFlush - 1 || r == passes - 1) {
        for (Index i = 0; i < total_size(); i += kW) {
          add_scaled<T>(totals + i, ploadu<P>(sums + i), pset1<Packet<double>>(1));
          pstoreu(sums + i, P{});
        }
        checkpoint();
      }
    }
  }

 private:
  // along = W stage V, and then sums += stage' along, for one panel of V.
  template <Index Packets>
  void there_and_back(const T* stage, Range rows, Index p, T* along, T* sums,
                      Lookahead& ahead) const {
    constexpr Index kRows = Packets == 1 ? kMostRows : kBlockRows;
    std::fill_n(along, kStagedRows * kColumns, T{0});
    for (Index d = 0; d < features_.pieces(kDepth); ++d) {
      const Range depth = features_.piece(d, kDepth);
      const T* const panel = packed_.data() + (p * features_.size + depth.first) * kColumns;
      for (Index i = 0; i < rows.size; i += kRows) {
        add_block<kRows, Packets>(stage + i * stride_ + depth.first, stride_, 1, panel, depth.size,
                                  along + i * kColumns);
      }
    }
    for (Index i = 0; weights_ && i < rows.size; ++i) {
      Eigen::Map<Eigen::Array<T, kColumns, 1>>(along + i * kColumns) *=
          static_cast<T>(weights_[rows.first + i]);
    }
    for (Index j = 0; j < features_.size; j += kRows) {
      unrolled<kRows / kBlockRows>([&](auto) { ahead.step(); });
      add_block<kRows, Packets>(stage + j, 1, stride_, along, rows.size, sums + j * kColumns);
    }
  }

  template <Index Rows, Index Packets>
  EIGENWHITE_BLOCK_FUNCTION static void add_block(const T* left, Index row_step, Index depth_step,
                                                  const T* panel, Index depth, T* sums) {
    multiply<Arithmetic, Rows, Packets>(left, row_step, depth_step, panel, depth)
        .for_each([&](Index i, Index j, P sum) {
          T* const to = sums + i * kColumns + j * kW;
          pstoreu(to, ploadu<P>(to) + sum);
        });
  }

  const Loader<T> loader_;
  const double* const weights_;
  const Range features_, columns_;
  const Index panels_, height_, stride_;
  Buffer<T> packed_;
};

}  // namespace

template <class T>
void scatter_times(const Operand& samples, const double* weights, const Operand& directions,
                   double* out) {
  const ScatterTimes<T> kernel(samples, weights, directions);
  const Index n = samples.rows(), d = samples.features(), k = directions.features();
  // One fixed chunk of rows a worker, reduced in order.
  const int workers = workers_for(1.0 * n * d * k / kLanes<T>);
  Eigen::ArrayXXd totals(kernel.total_size(), workers);
  parallel_for(workers, workers, [&](Index chunk, int) {
    const Index first = n * chunk / workers;
    totals.col(chunk).setZero();
    kernel.add({first, n * (chunk + 1) / workers - first}, totals.col(chunk).data());
  });
  for (Index chunk = 1; chunk < workers; ++chunk) totals.col(0) += totals.col(chunk);
  for (Index i = 0; i < d; ++i) {
    for (Index j = 0; j < k; ++j) out[i * k + j] = kernel.total_at(totals.data(), i, j);
  }
}

template void scatter_times<float>(const Operand&, const double*, const Operand&, double*);
template void scatter_times<double>(const Operand&, const double*, const Operand&, double*);

}  // namespace eigenwhite
