#include "kernels/contrast.hpp"

#include <cmath>
#include <vector>

#include "kernels/load.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Eigen::ArrayXd;
constexpr Index kPiece = 3072, kTaskPieces = 32, kBandRows = 128;

struct Level {
  double mean, variance;
};

template <class T>
class Normalizer {
  using Values = Eigen::Map<ArrayXd, Eigen::Aligned64>;
  using Results = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;

  struct Scratch {
    LoadScratch load;
    Buffer<double> values;
  };

 public:
  Normalizer(const Contrast& job, T* out)
      : job_(job),
        images_(job.images),
        loader_(Operand{job.images.whole}),
        size_(images_.whole.features.size()),
        out_(out),
        scratch_(workers_for((job.height ? 5.0 : 1.0) * images_.count * size_)) {}

  bool run() {
    const Tiling spans(images_.count, 1, size_, 1, kPiece * kTaskPieces);
    const std::vector<Level> levels = measure(spans);
    for (const Level& level : levels) {
      if (!std::isfinite(level.variance)) return false;
    }
    const Tiling tiles = job_.height ? Tiling(images_.count, images_.height, 1,
                                              std::max(kBandRows, 4 * job_.height), 1)
                                     : spans;
    spread_for(tiles.size(), scratch_.size(), [&](Index task, int worker) {
      const Tiling::Tile tile = tiles[task];
      (this->*(job_.height ? &Normalizer::locally : &Normalizer::wholly))(tile, levels[tile.image],
                                                                          scratch_[worker]);
    });
    return true;
  }

 private:
  Values load(Index image, Range values, Scratch& scratch) const {
    double* const to = scratch.values.reserve(round_up(values.size, kLanes<double>));
    loader_.load({image, 1}, values, to, 0, scratch.load);
    return {to, values.size};
  }

  std::vector<Level> measure(const Tiling& spans) {
    // Sums are taken about each image's first value, so an offset or a flat image is exact.
    Eigen::Array3Xd sums = Eigen::Array3Xd::Zero(3, spans.size());
    parallel_for(spans.size(), scratch_.size(), [&](Index task, int worker) {
      const Tiling::Tile span = spans[task];
      const double origin = sums(0, task) = load(span.image, {0, 1}, scratch_[worker])[0];
      for (Index p = 0; p < span.columns.pieces(kPiece); ++p) {
        const Values values = load(span.image, span.columns.piece(p, kPiece), scratch_[worker]);
        sums(1, task) += (values - origin).sum();
        sums(2, task) += (values - origin).square().sum();
      }
    });
    std::vector<Level> levels;
    for (Index each = spans.size() / images_.count, first = 0; first < spans.size();
         first += each) {
      const Eigen::Array3d means = sums.middleCols(first, each).rowwise().sum() / size_;
      levels.push_back({sums(0, first) + means[1], std::abs(means[2] - means[1] * means[1])});
    }
    return levels;
  }

  double eps(Level level) const { return job_.eps + job_.eps_share * level.variance; }

  void wholly(const Tiling::Tile& span, Level level, Scratch& scratch) const {
    const double power = level.variance + eps(level), factor = power > 0 ? 1 / std::sqrt(power) : 0;
    for (Index p = 0; p < span.columns.pieces(kPiece); ++p) {
      const Range part = span.columns.piece(p, kPiece);
      Results(out_ + span.image * size_ + part.first, part.size) =
          ((load(span.image, part, scratch) - level.mean) * factor).template cast<T>();
    }
  }

  // Running sums down each column, and then along the row.
  void locally(const Tiling::Tile& band, Level level, Scratch& scratch) const {
    const Index width = images_.width, channels = images_.channels, length = width * channels;
    const auto row = [&](Index y) { return load(band.image, {y * length, length}, scratch); };
    const auto window = [](Index at, Index size, Index limit) {
      const Index first = std::max<Index>(0, at - size / 2);
      return Range{first, std::min(limit, at - size / 2 + size) - first};
    };
    ArrayXd sums = ArrayXd::Zero(length), squares = sums, mean(width), factor(width), share(width);
    Eigen::Array2Xd before = Eigen::Array2Xd::Zero(2, width + 1);
    for (Index x = 0; x < width; ++x)
      share[x] = 1.0 / (window(x, job_.width, width).size * channels);
    const auto add_row = [&](Index y, double sign) {
      const Values values = row(y);
      sums += sign * (values - level.mean);
      squares += sign * (values - level.mean).square();
    };
    // With eps = 0, a flat window's variance is the rounding of those sums.
    const double flat = 1e-11 * level.variance;
    Index top = window(band.rows.first, job_.height, images_.height).first, bottom = top;
    for (Index y = band.rows.first; y < band.rows.end(); ++y) {
      const Range rows = window(y, job_.height, images_.height);
      while (bottom < rows.end()) add_row(bottom++, 1);
      while (top < rows.first) add_row(top++, -1);
      Eigen::Array2d running(0, 0);
      for (Index x = 0, j = 0; x < width; ++x) {
        Eigen::Array2d pixel(0, 0);
        for (Index c = 0; c < channels; ++c, ++j) pixel += Eigen::Array2d(sums[j], squares[j]);
        before.col(x + 1) = running += pixel;
      }
      const double row_share = 1.0 / rows.size;
      for (Index x = 0; x < width; ++x) {
        const Range columns = window(x, job_.width, width);
        const Eigen::Array2d means =
            (before.col(columns.end()) - before.col(columns.first)) * (share[x] * row_share);
        mean[x] = means[0], factor[x] = means[1];
      }
      factor = (factor - mean.square()).max(0) + eps(level);
      factor = (factor > flat).select(factor.sqrt().inverse(), 0);
      const Values values = row(y);
      T* const to = out_ + band.image * size_ + y * length;
      for (Index c = 0; c < channels; ++c) {
        for (Index x = 0, j = c; x < width; ++x, j += channels) {
          to[j] = static_cast<T>((values[j] - level.mean - mean[x]) * factor[x]);
        }
      }
    }
  }

  const Contrast& job_;
  const Images& images_;
  const Loader<double> loader_;
  const Index size_;
  T* const out_;
  std::vector<Scratch> scratch_;
};

}  // namespace

template <class T>
bool normalize_contrast(const Contrast& job, T* out) {
  return Normalizer<T>(job, out).run();
}

template bool normalize_contrast(const Contrast&, float*);
template bool normalize_contrast(const Contrast&, double*);

}  // namespace eigenwhite
