#include "kernels/filter_bank.hpp"

#include <atomic>
#include <vector>

#include "kernels/load.hpp"
#include "kernels/microkernel.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kTileRows = 32, kTileRuns = 16;

template <class T>
class Filterer {
  using Arithmetic = Floating<T>;
  using P = Packet<T>;
  static constexpr Index kW = kLanes<T>, kColumns = kPanel<Arithmetic>;

  struct Scratch {
    LoadScratch load;
    Buffer<T> pixels, spectra, products;
  };

 public:
  Filterer(const FilterBank& job, T* out)
      : job_(job),
        out_(out),
        loader_(Operand{job.images.columns()}),
        channels_(job.images.channels),
        rows_(job.images.height - job.height + 1),
        columns_(job.images.width - (job.span - job.run)),
        depth_(job.height * channels_),
        tile_rows_(even_piece(rows_, kTileRows, kBlockRows)),
        pitch_(round_up((tile_rows_ + job.height - 1) * channels_, kColumns)) {
    const auto copy = [](const double* from, Index size, Index padded, Buffer<T>& to) {
      std::copy_n(from, size, to.filled(padded, 0));
    };
    copy(job.forward, job.terms * job.span, round_up(job.terms, kBlockRows) * job.span, forward_);
    copy(job.inverse, job.run * job.terms, round_up(job.run, kBlockRows) * job.terms, inverse_);
    copy(job.bias, job.filters, round_up(job.filters, kW), bias_);
    T* const shift = shift_.reserve(pitch_);
    for (Index j = 0; j < pitch_; ++j) shift[j] = static_cast<T>(job.shift[j % channels_]);
  }

  bool run() {
    const Tiling tiles(job_.images.count, rows_, columns_, tile_rows_,
                       even_piece(columns_, kTileRuns * job_.run, job_.run));
    const int workers = workers_for(1.0 * job_.images.count * rows_ * columns_ *
                                    round_up(job_.filters, kW) * (depth_ + job_.terms) / kW);
    std::vector<Scratch> scratch(workers);
    spread_for(tiles.size(), workers,
               [&](Index task, int worker) { compute(tiles[task], scratch[worker]); });
    return finite_;
  }

 private:
  void compute(const Tiling::Tile& tile, Scratch& scratch) {
    const Index wide = round_up(tile.columns.size, job_.run) + job_.span - job_.run;
    const T* const pixels = load(tile, wide, scratch);
    T* const spectra = scratch.spectra.reserve(round_up(job_.terms, kBlockRows) * pitch_);
    const Index step = job_.terms * kColumns;
    T* const products = scratch.products.reserve(tile_rows_ * step);
    const Range filters{0, job_.filters};
    P poison{};
    for (Index r = 0; r < tile.columns.pieces(job_.run); ++r) {
      for (Index j = 0; j < pitch_; j += kColumns) {
        for (Index u = 0; u < job_.terms; u += kBlockRows) {
          multiply_block<kBlockPackets>(forward_.data() + u * job_.span, job_.span,
                                        pixels + j * wide + r * job_.run * kColumns, job_.span,
                                        spectra + u * pitch_ + j, pitch_);
        }
      }
      const Range run = tile.columns.piece(r, job_.run);
      for (Index p = 0; p < filters.pieces(kColumns); ++p) {
        const Range strip = filters.piece(p, kColumns);
        const T* const weights = static_cast<const T*>(job_.packed) + p * depth_ * step;
        with_packets<Arithmetic>(strip.size, [&](auto packets) {
          for (Index u = 0; u < job_.terms; ++u) {
            for (Index y = 0; y < tile.rows.size; y += kBlockRows) {
              multiply_block<packets>(spectra + u * pitch_ + y * channels_, channels_,
                                      weights + u * depth_ * kColumns, depth_,
                                      products + y * step + u * kColumns, step);
            }
          }
          for (Index y = 0; y < tile.rows.size; ++y) {
            const Index pixel = (tile.image * rows_ + tile.rows.first + y) * columns_ + run.first;
            for (Index x = 0; x < run.size; x += kBlockRows) {
              finish_block<packets>(inverse_.data() + x * job_.terms, products + y * step, strip,
                                    std::min(kBlockRows, run.size - x),
                                    out_ + (pixel + x) * job_.filters + strip.first, poison);
            }
          }
        });
      }
    }
    if (predux(poison) != 0) finite_ = false;
  }

  // The tile's shifted pixels as panels, with one image column a row.
  const T* load(const Tiling::Tile& tile, Index wide, Scratch& scratch) const {
    const Range columns{tile.image * job_.images.width + tile.columns.first,
                        tile.columns.size + job_.span - job_.run};
    const Range values{tile.rows.first * channels_, (tile.rows.size + job_.height - 1) * channels_};
    T* const pixels = scratch.pixels.filled(pitch_ * wide, 0);
    for (Index p = 0; p < values.pieces(kColumns); ++p) {
      const Range part = values.piece(p, kColumns);
      T* const panel = pixels + p * kColumns * wide;
      loader_.load(columns, part, panel, kColumns, scratch.load);
      for (Index j = 0; j < part.size; j += kW) {
        const P shift =
            pand(ploadu<P>(shift_.data() + p * kColumns + j), first_lanes<T>(part.size - j));
        for (Index x = 0; x < columns.size; ++x) {
          T* const at = panel + x * kColumns + j;
          pstoreu(at, ploadu<P>(at) - shift);
        }
      }
    }
    return pixels;
  }

  template <Index Packets>
  EIGENWHITE_BLOCK_FUNCTION static void multiply_block(const T* left, Index row_step,
                                                       const T* panel, Index depth, T* to,
                                                       Index stride) {
    multiply<Arithmetic, kBlockRows, Packets>(left, row_step, 1, panel, depth)
        .for_each([&](Index i, Index j, P sum) { pstoreu(to + i * stride + j * kW, sum); });
  }

  template <Index Packets>
  EIGENWHITE_BLOCK_FUNCTION void finish_block(const T* left, const T* panel, Range strip,
                                              Index rows, T* out, P& poison) const {
    const Index stride = job_.filters;
    // The next strip of these results is far from the cache.
    unrolled<kBlockRows>([&](auto i) {
      unrolled<ceil_div(kColumns * sizeof(T), kCacheLine)>([&](auto j) {
        __builtin_prefetch(out + i * stride + 2 * kColumns - 1 - j * kCacheLine / sizeof(T), 1, 2);
      });
    });
    auto sums = multiply<Arithmetic, kBlockRows, Packets>(left, job_.terms, 1, panel, job_.terms);
    T ragged[kBlockRows * kColumns];
    const bool whole = rows == kBlockRows && strip.size == Packets * kW;
    T* const to = whole ? out : ragged;
    const Index to_stride = whole ? stride : kColumns;
    const T* const bias = bias_.data() + strip.first;
    sums.add_each([&](Index, Index j) { return ploadu<P>(bias + j * kW); });
    sums.check_and_clip(limit_, poison);
    sums.for_each([&](Index i, Index j, P sum) { pstoreu(to + i * to_stride + j * kW, sum); });
    for (Index i = 0; !whole && i < rows; ++i) {
      std::copy_n(ragged + i * kColumns, strip.size, out + i * stride);
    }
  }

  const FilterBank& job_;
  T* const out_;
  const Loader<T> loader_;
  const Index channels_, rows_, columns_, depth_, tile_rows_, pitch_;
  const T limit_ = clip_limit<T>(job_.clip);
  Buffer<T> forward_, inverse_, bias_, shift_;
  std::atomic<bool> finite_{true};
};

}  // namespace

template <class T>
bool filter_bank(const FilterBank& job, T* out) {
  return Filterer<T>(job, out).run();
}

template bool filter_bank(const FilterBank&, float*);
template bool filter_bank(const FilterBank&, double*);

}  // namespace eigenwhite
