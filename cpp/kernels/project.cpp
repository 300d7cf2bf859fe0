#include "kernels/project.hpp"

#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/load.hpp"
#include "kernels/microkernel.hpp"
#include "kernels/store.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kStageBytes = 16 << 10;    // rows of the left operand, in the L1 cache
constexpr Index kWeightBytes = 400 << 10;  // a block of the right operand, in L2
constexpr Index kResultBytes = 2 << 20;    // a thread's block of the result
constexpr Index kMaxColumns = 384;         // of such a block
constexpr Index kColumnMajorRows = 64;     // loaded together, to use whole cache lines
constexpr Index kLoneRowPanels = kBlockRows == 8 ? 3 : 2;

template <class T>
constexpr Index kColumns = kPanel<Floating<T>>;

// Packs right[depth, columns] as consecutive panels of depth.size rows.
template <class T>
void pack_block(const Loader<T>& right, Range depth, Range columns, T* panels, LoadScratch& raw) {
  // Pieces short enough for the cache, visited in the order of the array's memory.
  const Index height = right.samples().column_major() ? 128 : 8;
  const Index bands = depth.pieces(height), strips = columns.pieces(kColumns<T>);
  for (Index i = 0; i < bands * strips; ++i) {
    const bool by_strip = right.samples().column_major();
    const Index band = by_strip ? i % bands : i / strips, strip = by_strip ? i / bands : i % strips;
    right.load(depth.piece(band, height), columns.piece(strip, kColumns<T>),
               panels + (strip * depth.size + band * height) * kColumns<T>, kColumns<T>, raw);
  }
}

template <class T>
class Projector {
  using Arithmetic = Floating<T>;
  using P = Packet<T>;
  static constexpr Index kW = kLanes<T>, kItem = sizeof(T);

  struct Scratch {
    LoadScratch raw;
    Buffer<T> stage, weights, result;
    Buffer<float> narrowed;
  };

  // A block of the right operand's panels, and what to do with its products.
  struct Pass {
    Range depth, columns;
    const T* panels;
    Index panel_step;
    bool first, last;
  };

 public:
  Projector(const Projection& job, const Samples& out)
      : job_(job),
        out_(out),
        left_(job.left),
        rows_{0, job.left.rows()},
        depth_{0, job.left.features()},
        columns_{0, job.right.features()},
        clip_(clip_limit<T>(job.clip)),
        direct_(!job.lengths && out.item == kItem && out.rows.even() &&
                out.rows.step() % kItem == 0 && out.features.even() && out.features.dense(kItem) &&
                columns_.size % kW == 0 &&
                reinterpret_cast<std::uintptr_t>(out.data) % kItem == 0) {
    if (!job.packed) right_.emplace(job.right);
    if (job.addend) addend_.emplace(*job.addend);
    T* const bias = bias_.filled(round_up(columns_.size, kW), 0);
    if (job.bias) std::copy_n(job.bias, columns_.size, bias);
  }

  bool run() {
    const double area = 1.0 * depth_.size * round_up(columns_.size, kW);
    const int workers =
        workers_for(rows_.size * (area / (2 * kW) + 0.3 * (depth_.size + columns_.size) + 4) +
                    area * (job_.packed ? 0.1 : 1.0));
    // The depth of a pass depends on the matrix alone, so a row's result is the same in any batch.
    Index width = even_piece(columns_.size, kMaxColumns, kColumns<T>);
    pass_depth_ = even_piece(depth_.size, std::min<Index>(512, kWeightBytes / kItem / width), kW);
    const bool whole_rows = job_.normalize || job_.lengths;
    if (whole_rows) width = round_up(columns_.size, kColumns<T>);

    // Tall blocks spread the cost of fetching, or packing, the weights.
    const bool cached = job_.packed && area * kItem <= 2 * kWeightBytes;
    Index height = std::max<Index>(64, kResultBytes / (cached ? 8 : 1) / kItem / width);
    if (workers > 1) {
      const Index wanted = 4 * workers;
      if (!job_.packed && !whole_rows) {
        const Index strips = ceil_div(wanted, rows_.pieces(height));
        width = std::min(
            width, even_piece(columns_.size, std::max(columns_.size / strips, 4 * kColumns<T>),
                              kColumns<T>));
      }
      const Index bands = ceil_div(job_.packed ? wanted : workers, columns_.pieces(width));
      height = std::min(height, ceil_div(rows_.size, bands));
    }
    height = even_piece(rows_.size, height, kBlockRows);

    const Index strips = columns_.pieces(width);
    std::vector<Scratch> scratch(workers);
    spread_for(rows_.pieces(height) * strips, workers, [&](Index task, int worker) {
      compute(rows_.piece(task / strips, height), columns_.piece(task % strips, width),
              scratch[worker]);
    });
    return finite_;
  }

 private:
  void compute(Range rows, Range columns, Scratch& scratch) {
    const Index stride = direct_ ? out_.rows.step() / kItem : tile_stride<T>(columns.size);
    T* const result = direct_ ? reinterpret_cast<T*>(out_.at(rows.first, columns.first))
                              : scratch.result.reserve(rows.size * stride);
    if (addend_) addend_->load(rows, columns, result, stride, scratch.raw);
    P poison{};  // the bits of every result minus itself: NaN unless all are finite
    if (depth_.size == 0) {
      for (Index i = 0; i < rows.size; ++i) {
        for (Index j = 0; j < columns.size; j += kW) {
          T* const to = result + i * stride + j;
          const P value = addend_ ? ploadu<P>(to) : P{};
          pstoreu(to, finished(value, bias_.data() + columns.first + j, pset1<P>(clip_), poison));
        }
      }
    }
    const Index width = even_piece(columns.size, kMaxColumns, kColumns<T>);
    for (Index c = 0; c < columns.pieces(width); ++c) {
      for (Index d = 0; d < depth_.pieces(pass_depth_); ++d) {
        if (d > 0) checkpoint();
        Pass pass = fetch(depth_.piece(d, pass_depth_), columns.piece(c, width), scratch);
        multiply_pass(rows, pass, result + c * width, stride, poison, scratch);
      }
    }
    if (predux(poison) != 0) finite_ = false;
    if (job_.normalize) normalize(result, stride, rows.size);
    for (Index i = 0; job_.lengths && i < rows.size; ++i) {
      const Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, 1>> row(result + i * stride, columns.size);
      write(out_.at(rows.first + i, 0), row.template cast<double>().squaredNorm());
    }
    if (!direct_ && !job_.lengths && !store(result, stride, out_, rows, columns, scratch.narrowed))
      finite_ = false;
  }

  Pass fetch(Range depth, Range columns, Scratch& scratch) const {
    Pass pass{depth, columns, nullptr, 0, depth.first == 0 && !addend_, depth.end() == depth_.size};
    if (job_.packed) {
      pass.panels = static_cast<const T*>(job_.packed) + columns.first * depth_.size +
                    depth.first * kColumns<T>;
      pass.panel_step = depth_.size * kColumns<T>;
    } else {
      T* const panels = scratch.weights.reserve(round_up(columns.size, kColumns<T>) * depth.size);
      pack_block(*right_, depth, columns, panels, scratch.raw);
      pass.panels = panels;
      pass.panel_step = depth.size * kColumns<T>;
    }
    return pass;
  }

  EIGEN_ALWAYS_INLINE static P finished(P value, const T* bias, P limit, P& poison) {
    return checked_and_clipped(value + ploadu<P>(bias), limit, poison);
  }

  void multiply_pass(Range rows, const Pass& pass, T* result, Index stride, P& poison,
                     Scratch& scratch) const {
    const Index step = tile_stride<T>(pass.depth.size);
    const Index height = std::max(left_.samples().column_major() ? kColumnMajorRows : kBlockRows,
                                  kStageBytes / kItem / step / kBlockRows * kBlockRows);
    T* const stage = scratch.stage.reserve(std::min(height, rows.size) * step);
    const Index strips = pass.columns.pieces(kColumns<T>);
    for (Index r = 0; r < rows.pieces(height); ++r) {
      const Range part = rows.piece(r, height);
      left_.load(part, pass.depth, stage, step, scratch.raw);
      Lookahead ahead(left_.samples(), rows.piece(r + 1, height), pass.depth,
                      height / kBlockRows * strips);
      Index i = 0;
      const auto multiply_rows = [&](auto count) {
        // A lone row takes several panels at once, to have enough independent sums.
        constexpr Index kPanels = count == 1 ? kLoneRowPanels : 1;
        for (; i + count <= part.size; i += count) {
          for (Index s = 0; s < strips; s += kPanels) {
            const Range strip = pass.columns.piece(s / kPanels, kPanels * kColumns<T>);
            T* const to = result + (r * height + i) * stride + s * kColumns<T>;
            ahead.step();
            with_packets<Arithmetic, kPanels * kBlockPackets>(strip.size, [&](auto packets) {
              multiply_block<count, packets>(stage + i * step, step, pass,
                                             pass.panels + s * pass.panel_step, strip, to, stride,
                                             poison);
            });
          }
        }
      };
      multiply_rows(Constant<kBlockRows>{});
      multiply_rows(Constant<kBlockRows / 2>{});
      multiply_rows(Constant<1>{});
    }
  }

  template <Index Rows, Index Packets>
  EIGENWHITE_BLOCK_FUNCTION void multiply_block(const T* left, Index step, const Pass& pass,
                                                const T* panel, Range strip, T* result,
                                                Index stride, P& poison) const {
    // The block of results may have left the cache since the last pass.
    unrolled<Rows>([&](auto i) {
      unrolled<Packets>([&](auto j) { __builtin_prefetch(result + i * stride + j * kW, 1); });
    });
    const auto sums =
        multiply<Arithmetic, Rows, Packets>(left, step, 1, panel, pass.depth.size, pass.panel_step);
    const bool first = pass.first, last = pass.last;
    const T* const bias = bias_.data() + strip.first;
    const P limit = pset1<P>(clip_);
    P seen = poison;
    sums.for_each([&](Index i, Index j, P value) {
      T* const to = result + i * stride + j * kW;
      if (!first) value += ploadu<P>(to);
      pstoreu(to, last ? finished(value, bias + j * kW, limit, seen) : value);
    });
    poison = seen;
  }

  void normalize(T* result, Index stride, Index rows) const {
    for (Index i = 0; i < rows; ++i) {
      Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, 1>> row(result + i * stride, columns_.size);
      T length = row.norm();
      if (!(length > T(1e-15) && length < T(1e15))) length = row.stableNorm();
      if (length > 0) row /= length;
    }
  }

  const Projection& job_;
  const Samples& out_;
  const Loader<T> left_;
  std::optional<Loader<T>> right_, addend_;
  const Range rows_, depth_, columns_;
  const T clip_;
  const bool direct_;  // whether the micro-kernel can write whole packets straight to `out`
  Buffer<T> bias_;
  Index pass_depth_ = 0;
  std::atomic<bool> finite_{true};
};

}  // namespace

template <class T>
bool project(const Projection& job, const Samples& out) {
  if (out.rows.size() == 0 || out.features.size() == 0) return true;
  return Projector<T>(job, out).run();
}

template <class T>
Index packed_size(Index rows, Index columns) {
  return rows * round_up(columns, kColumns<T>);
}

template <class T>
void pack(const Operand& right, T* packed) {
  const Loader<T> loader(right);
  const Range depth{0, right.rows()}, columns{0, right.features()};
  const int workers = workers_for(1.0 * depth.size * columns.size);
  const Index width =
      even_piece(columns.size, std::min(kMaxColumns, columns.size / workers), kColumns<T>);
  std::vector<LoadScratch> scratch(workers);
  parallel_for(columns.pieces(width), workers, [&](Index task, int worker) {
    const Range part = columns.piece(task, width);
    pack_block(loader, depth, part, packed + part.first * depth.size, scratch[worker]);
  });
}

template bool project<float>(const Projection&, const Samples&);
template bool project<double>(const Projection&, const Samples&);
template Index packed_size<float>(Index, Index);
template Index packed_size<double>(Index, Index);
template void pack<float>(const Operand&, float*);
template void pack<double>(const Operand&, double*);

}  // namespace eigenwhite
