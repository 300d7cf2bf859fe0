#include "kernels/project_columns.hpp"

#include <atomic>

#include "kernels/load.hpp"
#include "kernels/microkernel.hpp"
#include "kernels/store.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kTileBytes = 24 << 10;  // the staged samples and their results, in the L1 cache
constexpr Index kFewestRows = 32;       // in a tile
constexpr Index kMostColumns = 512;
// With more inputs and outputs than this, the products hide the cost of transposing.
constexpr Index kThin = 32;

template <class T>
class ColumnProjector {
  using Arithmetic = Floating<T>;
  using P = Packet<T>;
  using Scratch = ProjectScratch<T>;
  static constexpr Index kW = kLanes<T>, kColumns = kPanel<Arithmetic>;

 public:
  ColumnProjector(const Projection& job, const Samples& out)
      : job_(job),
        out_(out.transposed()),
        left_(job.left, true),
        depth_{0, job.left.features()},
        outputs_{0, job.right.features()},
        width_(round_up(
            std::max<Index>(kFewestRows, kTileBytes / sizeof(T) / (depth_.size + outputs_.size)),
            kColumns)),
        stride_(tile_stride<T>(width_)) {
    if (job.addend) addend_.emplace(*job.addend, true);
  }

  bool run() {
    const Range rows{0, job_.left.rows()};
    const int workers = eager_workers_for(rows.size * (depth_.size * outputs_.size / (2.0 * kW) +
                                                       0.3 * (depth_.size + outputs_.size)));
    const Index share =
        even_piece(rows.size, std::min(rows.size / (4 * workers), 256 * width_), width_);
    spread_for(rows.pieces(share), workers, [&](Index task, int) {
      Borrowed<Scratch> scratch;
      // Within a run, such as one image's columns, the values need no gathering.
      const auto in_tiles = [&](Range run) {
        const Index width = even_piece(run.size, width_, kW);
        for (Index r = 0; r < run.pieces(width); ++r) {
          compute(run.piece(r, width), run.piece(r + 1, width), scratch);
        }
      };
      const Range mine = rows.piece(task, share);
      if (out_.features.run(rows).size < 2 * kW) return in_tiles(mine);
      out_.features.for_each_run(mine, in_tiles);
    });
    return finite_;
  }

 private:
  // Where a block's samples, addend and results start, and the offset of its last packet.
  struct Place {
    const T *samples, *addend;
    T* result;
    Index result_stride, last;
  };

  void compute(Range rows, Range next, Scratch& scratch) {
    T* const stage = scratch.stage.reserve(depth_.size * stride_);
    T* const tile = scratch.result.reserve(outputs_.size * stride_);
    left_.load(depth_, rows, stage, stride_, scratch.raw);
    if (addend_) addend_->load(outputs_, rows, tile, stride_, scratch.raw);
    const bool direct =
        holds_rows_of<T>(out_) && rows.size >= kW && out_.features.run(rows).size == rows.size;
    T* const result = direct ? reinterpret_cast<T*>(out_.at(0, rows.first)) : tile;
    const Index result_stride = direct ? out_.rows.step() / Index{sizeof(T)} : stride_;
    Lookahead ahead(job_.left.samples, next, depth_,
                    outputs_.pieces(kBlockRows) * rows.pieces(kColumns));
    P poison{};
    for (Index s = 0; s < rows.size; s += kColumns) {
      with_packets<Arithmetic>(rows.size - s, [&](auto packets) {
        // In `out`, a ragged last packet moves back to overlap the one before.
        const Index last = std::min((packets - 1) * kW, direct ? rows.size - s - kW : kColumns);
        const Place place{stage + s, addend_ ? tile + s : nullptr, result + s, result_stride, last};
        Index output = 0;
        const auto multiply_outputs = [&](auto count) {
          for (; output + count <= outputs_.size; output += count) {
            ahead.step();
            multiply_block<count, packets>(output, place, poison);
          }
        };
        multiply_outputs(Constant<kBlockRows>{});
        multiply_outputs(Constant<2>{});
        multiply_outputs(Constant<1>{});
      });
    }
    if (predux(poison) != 0) finite_ = false;
    if (!direct && !store(tile, stride_, out_, outputs_, rows, scratch.narrowed)) finite_ = false;
  }

  template <Index Rows, Index Packets>
  EIGENWHITE_BLOCK_FUNCTION void multiply_block(Index output, Place place, P& poison) const {
    const Index stride = stride_, depth = depth_.size;
    const auto offset = [&](Index j) { return j == Packets - 1 ? place.last : j * kW; };
    const T* weights = static_cast<const T*>(job_.packed) + output / kColumns * kColumns * depth +
                       output % kColumns;
    BlockSums<Arithmetic, Rows, Packets> sums;
    const T* samples = place.samples;
    for (Index k = 0; k < depth; ++k, weights += kColumns, samples += stride) {
      sums.add([&](auto i) { return pset1<P>(weights[i]); },
               [&](auto j) { return ploadu<P>(samples + offset(j)); });
    }
    const double* const bias = job_.bias;
    const P limit = pset1<P>(clip_);
    P seen = poison;
    sums.for_each([&](Index i, Index j, P value) {
      if (place.addend) value += ploadu<P>(place.addend + (output + i) * stride + offset(j));
      value += pset1<P>(bias ? static_cast<T>(bias[output + i]) : 0);
      pstoreu(place.result + (output + i) * place.result_stride + offset(j),
              checked_and_clipped(value, limit, seen));
    });
    poison = seen;
  }

  const Projection& job_;
  const Samples out_;
  const Loader<T> left_;
  std::optional<Loader<T>> addend_;
  const Range depth_, outputs_;
  const Index width_, stride_;
  const T clip_ = clip_limit<T>(job_.clip);
  std::atomic<bool> finite_{true};
};

bool plain(const Operand& operand) {
  return !operand.samples.picks && !operand.preparation && operand.period == 1;
}

}  // namespace

bool suits_columns(const Projection& job, const Samples& out) {
  const Index depth = job.left.features(), outputs = job.right.features();
  const auto leaning = [](const Samples& samples) {
    const Index size = samples.features.size();
    return samples.column_major() ? size : size > 1 ? -size : 0;
  };
  return job.packed && !job.normalize && !job.lengths && plain(job.left) &&
         (!job.addend || plain(*job.addend)) && job.left.rows() >= kFewestRows && 0 < depth &&
         depth <= kPassDepth && outputs <= kMostColumns && std::min(depth, outputs) <= kThin &&
         leaning(job.left.samples) + leaning(out) > 0;
}

template <class T>
bool project_columns(const Projection& job, const Samples& out) {
  return ColumnProjector<T>(job, out).run();
}

template bool project_columns<float>(const Projection&, const Samples&);
template bool project_columns<double>(const Projection&, const Samples&);

}  // namespace eigenwhite
