#include "kernels/lags.hpp"

#include <vector>

#include "kernels/lines.hpp"
#include "kernels/microkernel.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kLineBytes = 1 << 10;
constexpr Index kPassBytes = 4 << 10;  // of each line in a block, so that the block stays in L1
constexpr Index kTileRows = 48;
constexpr Index kTotalsBytes = 8 << 20;

// Each sum is a dot product of two shifted lines, so the vectors run along the image's rows.
template <class Arithmetic>
class Lags {
  using Real = typename Arithmetic::Real;
  using Value = typename Arithmetic::Value;
  using Register = typename Arithmetic::Register;
  static constexpr Index kStep = sizeof(Register) / sizeof(Value), kItem = sizeof(Value);
  static constexpr Index kRight = Arithmetic::kPackets;

  struct Scratch {
    LoadScratch load;
    Buffer<Real> tile;
    Buffer<Value> left, right;
  };

 public:
  Lags(const Images& images, Index height, Index width, const double* shift)
      : images_(images),
        loader_(images, shift),
        height_(height),
        width_(width),
        lefts_(height * images.channels),
        rights_(2 * width * images.channels),
        tile_width_(even_piece(images.width - width + 1, kLineBytes / kItem, kStep)),
        pitch_(round_up(tile_width_ + width - 1, kStep)),
        stride_(pitch_ * images.channels) {
    for (Index k = 0; k < round_up(rights_, kRight); ++k) {
      const Index at = std::min(k, rights_ - 1), pixel = at / images.channels;
      offsets_.push_back(pixel / width * (height - 1) * stride_ + at % images.channels * pitch_ +
                         pixel % width);
    }
  }

  void run(double* matrix, double* sums) const {
    const Index rows = images_.height - height_ + 1, columns = images_.width - width_ + 1;
    const Tiling tiles(images_.count, rows, columns, even_piece(rows, kTileRows, 1), tile_width_);
    const Index size = lefts_ * (rights_ + 1);
    const int workers = workers_for(1.0 * images_.count * rows * columns * (size / kStep + 4));
    const Index chunks =
        std::min(tiles.size(), workers * std::clamp<Index>(kTotalsBytes / 64 / size, 1, 8));
    Eigen::ArrayXXd totals = Eigen::ArrayXXd::Zero(size, chunks);
    std::vector<Scratch> scratch(workers);
    parallel_for(chunks, workers, [&](Index chunk, int worker) {
      for (Index t = tiles.size() * chunk / chunks; t < tiles.size() * (chunk + 1) / chunks; ++t) {
        checkpoint();
        add_tile(tiles[t], &totals(0, chunk), scratch[worker]);
      }
    });
    const Eigen::ArrayXd total = totals.rowwise().sum();
    std::copy_n(total.data() + lefts_ * rights_, lefts_, sums);
    for (Index k = 0; k < lefts_ * rights_; ++k) {
      matrix[k] = total[k] - Arithmetic::kRightBias * sums[k / rights_];
    }
  }

 private:
  void add_tile(const Tiling::Tile& tile, double* totals, Scratch& scratch) const {
    const Index rows = tile.rows.size, columns = tile.columns.size, channels = images_.channels;
    const Index lines = (rows + height_ - 1) * channels;
    Real* const loaded = scratch.tile.reserve(lines * pitch_);
    loader_.load(tile.image, {tile.rows.first, rows + height_ - 1},
                 {tile.columns.first, columns + width_ - 1}, loaded, pitch_, scratch.load);
    const Value* right;
    if constexpr (std::is_same_v<Value, Real>) {
      right = loaded;
    } else {
      Value* const narrow = scratch.right.reserve(lines * pitch_);
      for (Index k = 0, n = lines * pitch_; k < n; ++k) narrow[k] = static_cast<Value>(loaded[k]);
      right = narrow;
    }
    // The left factor is zero wherever no patch starts.
    Value* const left = scratch.left.reserve((lines + kBlockRows) * pitch_);
    std::fill_n(left + lines * pitch_, kBlockRows * pitch_, 0);
    for (Index line = 0; line < lines; ++line) {
      Value* const to = left + line * pitch_;
      std::fill(std::copy_n(right + line * pitch_, columns, to), to + pitch_, 0);
      const double sum =
          Eigen::Map<Eigen::Array<Real, Eigen::Dynamic, 1>>(loaded + line * pitch_, columns).sum();
      const Index y = line / channels;
      for (Index i = std::max<Index>(0, y - rows + 1); i <= std::min(y, height_ - 1); ++i) {
        totals[lefts_ * rights_ + i * channels + line % channels] += sum;
      }
    }
    const Range all{0, rows};
    const Index band = even_piece(rows, kPassBytes / kItem / tile_width_, 1);
    for (Index b = 0; b < all.pieces(band); ++b) {
      const Range part = all.piece(b, band);
      for (Index i = 0; i < lefts_; i += kBlockRows) {
        for (Index j = 0; j < rights_; j += kRight) {
          add_block(left + part.first * stride_ + i * pitch_, right + part.first * stride_,
                    part.size, columns, i, j, totals);
        }
      }
    }
  }

  EIGENWHITE_BLOCK_FUNCTION void add_block(const Value* left, const Value* right, Index rows,
                                           Index columns, Index first_left, Index first_right,
                                           double* totals) const {
    const Index pitch = pitch_, stride = stride_, length = round_up(columns, kStep);
    Index offsets[kRight];
    unrolled<kRight>([&](auto j) { offsets[j] = offsets_[first_right + j]; });
    BlockSums<Arithmetic, kBlockRows, kRight> sums;
    // One flat loop: with two, GCC spills the sums between them.
    const Value* row_end = left + length;
    Index steps = rows * length / kStep;
    do {
      sums.add([&](auto i) { return read<Register>(left + i * pitch); },
               [&](auto j) { return read<Register>(right + offsets[j]); });
      left += kStep, right += kStep;
      if (left == row_end) left += stride - length, right += stride - length, row_end += stride;
    } while (--steps > 0);
    typename Arithmetic::Lane lanes[kBlockRows][kRight][kWidth<Arithmetic>];
    sums.for_each([&](Index i, Index j, Register sum) { write(lanes[i][j], sum); });
    for (Index i = 0; i < std::min(kBlockRows, lefts_ - first_left); ++i) {
      for (Index j = 0; j < std::min(kRight, rights_ - first_right); ++j) {
        using Lanes = Eigen::Array<typename Arithmetic::Lane, kWidth<Arithmetic>, 1>;
        totals[(first_left + i) * rights_ + first_right + j] +=
            Eigen::Map<Lanes>(lanes[i][j]).sum();
      }
    }
  }

  const Images& images_;
  const LineLoader<Real> loader_;
  const Index height_, width_, lefts_, rights_, tile_width_, pitch_, stride_;
  std::vector<Index> offsets_;  // of each right factor from a patch's corner
};

}  // namespace

void lags(const Images& images, Index height, Index width, const double* shift, Products products,
          double* matrix, double* sums) {
  if (products == Products::exact) {
    return with_vnni(
        [&](auto fused) { Lags<Exact<fused>>(images, height, width, shift).run(matrix, sums); });
  }
  Lags<Floating<double>>(images, height, width, shift).run(matrix, sums);
}

}  // namespace eigenwhite
