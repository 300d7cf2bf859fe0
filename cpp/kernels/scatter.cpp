#include "kernels/scatter.hpp"

#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/copy.hpp"
#include "kernels/load.hpp"
#include "kernels/microkernel.hpp"
#include "kernels/rounding.hpp"
#include "kernels/scatter_columns.hpp"
#include "runtime/pool.hpp"
#include "runtime/underflow.hpp"

namespace eigenwhite {
namespace {

constexpr Index kStageBytes = 24 << 10;         // loaded at a time: stays in the L1 cache
constexpr Index kPrivateSlabBytes = 384 << 10;  // one thread's packed samples: stay in L2
constexpr Index kSharedSlabBytes = 4 << 20;     // packed samples that all threads read
constexpr Index kPartialBytes = 3 << 20;        // the most that a thread's own totals may take
constexpr Index kRowsPerPass = kPacketsPerPass;
constexpr Index kRoundedColumns = 96;

// Y'Y for a `depth` x `order` matrix Y, which is the operand or its transpose. Y is packed a slab
// of tiles at a time, and each tile's lower triangle of products is added to float64 totals.
template <class Arithmetic>
class SymmetricProduct {
  using Real = typename Arithmetic::Real;
  using Lane = typename Arithmetic::Lane;
  using P = Packet<Real>;
  static constexpr Index kW = kWidth<Arithmetic>, kColumns = kPanel<Arithmetic>;
  static constexpr Index kTileRows = kTileDepth * Arithmetic::kGroup;
  // A panel of rounded values ends with each column's step, as a double.
  static constexpr Index kSteps = kTileDepth * kColumns;
  static constexpr Index kPanelLanes = kSteps + (kRounds<Arithmetic> ? 2 * kColumns : 0);

  struct Scratch {
    LoadScratch raw;
    Buffer<Real> stage;
    Buffer<Lane> slab;
  };

  // Panel p of `products` holds columns [p kColumns, (p + 1) kColumns) from the diagonal down.
  // `diagonal` is what float32 tiles have added to it, or what rounding has.
  struct Totals {
    Buffer<double> products, sums, spread, diagonal;
  };

 public:
  explicit SymmetricProduct(const ScatterJob& job)
      : loader_(job.operand),
        weights_(job.weights),
        transposed_(job.transposed),
        by_column_(job.by_column()),
        depth_(job.depth()),
        order_(job.order()),
        panels_(ceil_div(order_, kColumns)),
        height_(round_up(order_, kBlockRows)),
        tiles_(ceil_div(depth_, kTileRows)) {}

  bool run(const ScatterResult& result) {
    const double cycles_per_row = order_ * (order_ / (4.0 * kW * Arithmetic::kGroup) + 0.3) + 4;
    const int workers = workers_for(cycles_per_row * depth_);
    const Index partial_bytes = panel_offset(panels_) * sizeof(double);
    std::vector<Scratch> scratch(workers);
    std::vector<Totals> totals;
    if (partial_bytes <= kPartialBytes && (tiles_ >= 4 * workers || panels_ <= 2)) {
      // Fixed chunks of rows, reduced in order. Spare chunks even out the threads' pace.
      const Index spare =
          workers == 1 ? 1 : std::clamp<Index>(kStageBytes * 16 / partial_bytes, 1, 8);
      totals.resize(std::clamp<Index>(tiles_, 1, workers * spare));
      const Index chunks = totals.size();
      parallel_for(chunks, workers, [&](Index chunk, int worker) {
        const Index first = tiles_ * chunk / chunks;
        accumulate_alone({first, tiles_ * (chunk + 1) / chunks - first}, totals[chunk],
                         scratch[worker]);
      });
    } else {
      totals.resize(1);
      accumulate_together(totals[0], scratch);
    }
    reduce(totals, result);
    return underflowed_;
  }

 private:
  Index panel_offset(Index p) const {
    return (p * height_ - p * (p - 1) / 2 * kColumns) * kColumns;
  }
  Index tile_lanes() const { return panels_ * kPanelLanes; }
  Range rows_of(Range tiles) const {
    const Index first = tiles.first * kTileRows;
    return {first, std::min(tiles.size * kTileRows, depth_ - first)};
  }

  // The products are cleared as their first slab reaches them, while they are in cache.
  void clear(Totals& totals) const {
    totals.products.reserve(panel_offset(panels_));
    if (tiles_ == 0) totals.products.filled(panel_offset(panels_), 0);  // no slab will
    totals.sums.filled(panels_ * kColumns, 0);
    totals.spread.filled(panels_ * kColumns, 0);
    totals.diagonal.filled(panels_ * kColumns, 0);
  }

  void accumulate_alone(Range tiles, Totals& totals, Scratch& scratch) {
    clear(totals);
    const Index tile_bytes = tile_lanes() * sizeof(Lane);
    const bool totals_in_l1 = panel_offset(panels_) * Index{sizeof(double)} <= 4 * kStageBytes;
    const Index per_slab = totals_in_l1 ? 1 : std::max<Index>(1, kPrivateSlabBytes / tile_bytes);
    Lane* const slab = scratch.slab.reserve(per_slab * tile_lanes());
    const Index blocks = panel_offset(panels_) / (kBlockRows * kColumns);
    const UnderflowWatch watch(underflowed_);
    for (Index s = 0; s < tiles.pieces(per_slab); ++s) {
      if (s % 16 == 15) checkpoint();
      const Range part = tiles.piece(s, per_slab);
      pack(part, {0, order_}, slab, totals, scratch);
      const Range next = rows_of({part.end(), per_slab}), all{0, order_};
      Lookahead ahead(loader_.samples(), transposed_ ? all : next, transposed_ ? next : all,
                      blocks * part.size);
      for (Index p = 0; p < panels_; ++p) {
        multiply_panels(part, s == 0, slab, p, {p, panels_ - p}, totals, ahead);
      }
    }
  }

  // For wide Y: the threads pack a slab by columns, and then share out the blocks of the result.
  void accumulate_together(Totals& totals, std::vector<Scratch>& scratch) {
    clear(totals);
    const int workers = static_cast<int>(scratch.size());
    const Index per_slab =
        even_piece(tiles_, kSharedSlabBytes / (tile_lanes() * Index{sizeof(Lane)}), 1);
    Lane* const slab = scratch[0].slab.reserve(per_slab * tile_lanes());
    const Range tiles{0, tiles_}, columns{0, order_};
    const Index strip = even_piece(order_, ceil_div(order_, workers), kColumns);
    // A task is a square of panels, small enough that one side of it stays in L2.
    const Range panels{0, panels_};
    const Index side = std::clamp<Index>(
        std::min(kPrivateSlabBytes / (per_slab * kPanelLanes * Index{sizeof(Lane)}),
                 panels_ / (4 * workers)),
        1, 16);
    std::vector<std::pair<Range, Range>> tasks;
    for (Index i = 0; i < panels.pieces(side); ++i) {
      for (Index j = i; j < panels.pieces(side); ++j)
        tasks.emplace_back(panels.piece(i, side), panels.piece(j, side));
    }
    for (Index s = 0; s < tiles.pieces(per_slab); ++s) {
      const Range part = tiles.piece(s, per_slab);
      parallel_for(columns.pieces(strip), workers, [&](Index task, int worker) {
        const UnderflowWatch watch(underflowed_);
        pack(part, columns.piece(task, strip), slab, totals, scratch[worker]);
      });
      parallel_for(tasks.size(), workers, [&](Index task, int) {
        Lookahead none;
        const UnderflowWatch watch(underflowed_);
        const auto [across, down] = tasks[task];
        for (Index p = across.first; p < across.end(); ++p) {
          const Index top = std::max(p, down.first);
          multiply_panels(part, s == 0, slab, p, {top, down.end() - top}, totals, none);
        }
      });
    }
  }

  // stage = Y[rows, columns], padded with zeros to whole passes and packets.
  void load(Range rows, Range columns, Real* stage, Index stride, Scratch& scratch) const {
    if (transposed_) {
      loader_.load_transposed(columns, rows, stage, stride, scratch.raw);
    } else {
      loader_.load(rows, columns, stage, stride, scratch.raw);
    }
    std::fill(stage + rows.size * stride, stage + round_up(rows.size, kRowsPerPass) * stride,
              Real{0});
  }

  // Packs Y[tiles, columns] into the slab, and adds its weighted rows to the sums.
  void pack(Range tiles, Range columns, Lane* slab, Totals& totals, Scratch& scratch) const {
    // The stage is long in the direction in which the array's memory runs.
    constexpr Index kStageValues = kStageBytes / sizeof(Real);
    // Rounding needs a tile's whole height at once.
    const Index most = kRounds<Arithmetic> ? kRoundedColumns : kStageValues / 8;
    const Index width = even_piece(columns.size, by_column_ ? kColumns : most, kColumns);
    const Index stride = tile_stride<Real>(std::min(width, columns.size));
    const Index height = by_column_ || kRounds<Arithmetic>
                             ? kTileRows
                             : even_piece(kTileRows, kStageValues / stride, kRowsPerPass);
    Real* const stage = scratch.stage.reserve(height * stride);
    for (Index t = 0; t < tiles.size; ++t) {
      const Range tile = rows_of({tiles.first + t, 1});
      for (Index r = 0; r < tile.pieces(height); ++r) {
        const Range rows = tile.piece(r, height);
        Lane* const lanes = slab + t * kPanelLanes + r * height / Arithmetic::kGroup * kColumns;
        for (Index c = 0; c < columns.pieces(width); ++c) {
          const Range part = columns.piece(c, width);
          load(rows, part, stage, stride, scratch);
          if constexpr (kRounds<Arithmetic>) {
            round_stage(stage, stride, rows, part, lanes, tiles.size * kPanelLanes, totals);
          } else {
            pack_stage(stage, stride, rows, part, dither<Arithmetic>(tiles.first + t), lanes,
                       tiles.size * kPanelLanes, totals.sums.data());
          }
        }
      }
    }
  }

  void pack_stage(const Real* stage, Index stride, Range rows, Range columns, Real factor,
                  Lane* lanes, Index panel_step, double* sums) const {
    const Index padded = round_up(rows.size, kRowsPerPass);
    Real roots[kTileRows];
    if (weights_) set_roots(weights_, rows, padded, roots);
    const P scale = pset1<P>(factor);
    const bool weighted = weights_;
    // With two-lane packets a block's rows can reach past the last loaded packet.
    for (Index j = 0; j < round_up(columns.size, std::max(kW, kBlockRows)); j += kW) {
      const Index column = columns.first + j;
      Lane* to = lanes + column / kColumns * panel_step + column % kColumns;
      P sum{};
      for (Index i = 0; i < padded; i += kRowsPerPass) {
        P values[kRowsPerPass];
        unrolled<kRowsPerPass>([&](auto k) {
          values[k] = j < columns.size ? ploadu<P>(stage + (i + k) * stride + j) : P{};
        });
        sum += weigh_pass<Arithmetic>(values, scale, weighted,
                                      [&](Index k) { return pset1<P>(roots[i + k]); });
        unrolled<kRowsPerPass / Arithmetic::kGroup>([&](auto k) {
          write(to, Arithmetic::merge(values + k * Arithmetic::kGroup));
          to += kColumns;
        });
      }
      add_scaled<Real>(sums + column, sum, pset1<Packet<double>>(1.0 / factor));
    }
  }

  void round_stage(Real* stage, Index stride, Range rows, Range columns, Lane* lanes,
                   Index panel_step, Totals& totals) const {
    using Doubles = Packet<double>;
    const Index padded = round_up(rows.size, kRowsPerPass);
    Real roots[kTileRows];
    std::uint32_t hashes[kTileRows];
    if (weights_) set_roots(weights_, rows, padded, roots);
    for (Index i = 0; i < padded; ++i) hashes[i] = row_hash(rows.first + i);
    for (Index j = 0; j < columns.size; j += kW) {
      const Index column = columns.first + j;
      P sum{};
      for (Index i = 0; i < padded; i += kRowsPerPass) {
        P values[kRowsPerPass];
        const auto at = [&](Index k) { return stage + (i + k) * stride + j; };
        unrolled<kRowsPerPass>([&](auto k) { values[k] = ploadu<P>(at(k)); });
        sum += weigh_pass<Floating<Real>>(values, pset1<P>(1), weights_,
                                          [&](Index k) { return pset1<P>(roots[i + k]); });
        if (weights_) unrolled<kRowsPerPass>([&](auto k) { pstoreu(at(k), values[k]); });
      }
      add_scaled<Real>(totals.sums.data() + column, sum, pset1<Doubles>(1));
      Lane* const panel = lanes + column / kColumns * panel_step;
      const RoundedColumns rounded = round_columns<Arithmetic>(stage + j, stride, padded, hashes,
                                                               column, panel + column % kColumns);
      unrolled<2>([&](auto half) {
        const Index first = column + half * kLanes<double>;
        const Doubles step = 1 / widened<Real, half>(rounded.scale);
        write(panel + kSteps + 2 * (first % kColumns), step);
        double *const noise = totals.diagonal.data() + first, *const coarsest =
                                                                  totals.spread.data() + first;
        pstoreu(noise, ploadu<Doubles>(noise) + widened<Real, half>(rounded.noise) * step * step);
        pstoreu(coarsest, pmax<Doubles>(ploadu<Doubles>(coarsest), step * step));
      });
    }
  }

  // Adds the slab's products of panel p with each of the panels `below`.
  void multiply_panels(Range tiles, bool first, const Lane* slab, Index p, Range below,
                       Totals& totals, Lookahead& ahead) const {
    const Index left_edge = p * kColumns;
    for (Index q = below.first; q < below.end(); ++q) {
      if (first) {
        std::fill_n(totals.products.data() + panel_offset(p) + (q - p) * kColumns * kColumns,
                    Range{0, height_}.piece(q, kColumns).size * kColumns, 0.0);
      }
      for (Index t = 0; t < tiles.size; ++t) {
        const Index depth = ceil_div(rows_of({tiles.first + t, 1}).size, Arithmetic::kGroup);
        const double factor = dither<Arithmetic>(tiles.first + t), undo = 1 / (factor * factor);
        const Lane* const right = slab + (p * tiles.size + t) * kPanelLanes;
        const Lane* const left = slab + (q * tiles.size + t) * kPanelLanes;
        for (Index i = 0; i < kColumns && q * kColumns + i < order_; i += kBlockRows) {
          const Index row = q * kColumns + i - left_edge;
          double* const to = totals.products.data() + panel_offset(p) + row * kColumns;
          ahead.step();
          with_packets<Arithmetic>(std::min(row + kBlockRows, order_ - left_edge),
                                   [&](auto n) { add_block<n>(left, i, right, depth, undo, to); });
        }
        if (std::is_same_v<Lane, float> && q == p) record_spread(p, totals);
      }
    }
  }

  // Adds the square of what the last tile added to each diagonal value of panel p.
  void record_spread(Index p, Totals& totals) const {
    const Range columns = Range{0, order_}.piece(p, kColumns);
    const double* now = totals.products.data() + panel_offset(p);
    for (Index j = columns.first; j < columns.end(); ++j, now += kColumns + 1) {
      const double added = *now - std::exchange(totals.diagonal.data()[j], *now);
      totals.spread.data()[j] += added * added;
    }
  }

  template <Index Packets>
  EIGENWHITE_BLOCK_FUNCTION static void add_block(const Lane* left, Index top, const Lane* right,
                                                  Index depth, double factor, double* totals) {
    const auto at = [=](Index i, Index j) { return totals + i * kColumns + j * kW; };
    if constexpr (kRounds<Arithmetic>) {
      unrolled<kBlockRows * Packets>(
          [&](auto k) { __builtin_prefetch(at(k / Packets, k % Packets), 1); });
    }
    const auto sums =
        multiply<Arithmetic, kBlockRows, Packets>(left + top, 1, kColumns, right, depth);
    if constexpr (kRounds<Arithmetic>) {
      constexpr Index kHalf = kLanes<double>;
      unrolled<kBlockRows * Packets * 2>([&](auto k) __attribute__((always_inline)) {
        constexpr Index i = k / (2 * Packets), j = k / 2 % Packets, half = k % 2;
        const auto steps = read<double>(left + kSteps + 2 * (top + i)) *
                           read<Packet<double>>(right + kSteps + 2 * (j * kW + half * kHalf));
        double* const to = at(i, j) + half * kHalf;
        pstoreu(to, pmadd<Packet<double>>(widened<Lane, half>(sums.at[i][j]), steps,
                                          ploadu<Packet<double>>(to)));
      });
    } else {
      sums.for_each([&](Index i, Index j, auto sum) {
        add_scaled<Lane>(at(i, j), sum, pset1<Packet<double>>(factor));
      });
    }
  }

  void reduce(const std::vector<Totals>& totals, const ScatterResult& result) const {
    using Flat = Eigen::Map<Eigen::ArrayXd>;
    const Totals& first = totals[0];
    Flat spread(first.spread.data(), order_);
    for (std::size_t chunk = 1; chunk < totals.size(); ++chunk) {
      const Index size = panel_offset(panels_);
      Flat(first.products.data(), size) += Flat(totals[chunk].products.data(), size);
      Flat(first.sums.data(), order_) += Flat(totals[chunk].sums.data(), order_);
      Flat(first.diagonal.data(), order_) += Flat(totals[chunk].diagonal.data(), order_);
      const Flat other(totals[chunk].spread.data(), order_);
      if (kRounds<Arithmetic>) {
        spread = spread.max(other);
      } else {
        spread += other;
      }
    }
    if (!kRounds<Arithmetic>) spread = spread.sqrt();
    if (result.sums) std::copy_n(first.sums.data(), order_, result.sums);
    if (result.spread) Flat(result.spread, order_) = spread;
    double* const matrix = result.matrix;
    parallel_for(panels_, workers_for(2.0 * order_ * order_), [&](Index p, int) {
      const Range columns = Range{0, order_}.piece(p, kColumns);
      const Index height = order_ - columns.first;
      double* const panel = first.products.data() + panel_offset(p);
      for (Index i = 0; Arithmetic::kRightBias != 0 && i < height; ++i) {
        Flat(panel + i * kColumns, kColumns) -=
            Arithmetic::kRightBias * first.sums.data()[columns.first + i];
      }
      for (Index i = 0; i < columns.size; ++i) {
        if (kRounds<Arithmetic>)
          panel[i * (kColumns + 1)] -= first.diagonal.data()[columns.first + i];
        for (Index j = 0; j < i; ++j) panel[j * kColumns + i] = panel[i * kColumns + j];
      }
      const Block from = block_at(panel, kColumns, 1);
      double* const corner = matrix + columns.first * (order_ + 1);
      copy_block(from, block_at(corner, order_, 1), height, columns.size, sizeof(double));
      copy_block(from, block_at(corner, 1, order_), height, columns.size, sizeof(double));
    });
  }

  const Loader<Real> loader_;
  const double* const weights_;
  const bool transposed_, by_column_;
  const Index depth_, order_, panels_, height_, tiles_;
  std::atomic<bool> underflowed_{false};
};

bool symmetric_product(const ScatterJob& job, Products products, const ScatterResult& result) {
  const auto run = [&](auto arithmetic) {
    using Arithmetic = decltype(arithmetic);
    return suits_columns(job, products) ? scatter_columns<Arithmetic>(job, result)
                                        : SymmetricProduct<Arithmetic>(job).run(result);
  };
  if (products == Products::int16)
    return with_vnni([&](auto fused) { return SymmetricProduct<Rounded<fused>>(job).run(result); });
  if (products == Products::exact) {
    if (suits_columns(job, products)) return scatter_columns<Exact<kAlwaysFused>>(job, result);
    return with_vnni([&](auto fused) { return SymmetricProduct<Exact<fused>>(job).run(result); });
  }
  return products == Products::float32 ? run(Floating<float>{}) : run(Floating<double>{});
}

}  // namespace

bool scatter(const Operand& operand, const double* weights, Products products,
             const ScatterResult& result) {
  return symmetric_product({operand, weights, false}, products, result);
}

void gram(const Operand& operand, Products products, double* matrix) {
  symmetric_product({operand, nullptr, true}, products, {matrix});
}

}  // namespace eigenwhite
