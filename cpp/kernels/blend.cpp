#include "kernels/blend.hpp"

#include <vector>

#include "kernels/images.hpp"
#include "kernels/simd.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

// to[j] += term(j, like) for j < size, in vectors of N and then of ever fewer values.
template <class T, Index N = kLanes<T>, class Term>
EIGEN_ALWAYS_INLINE void add_to(T* to, Index size, Term term, Index j = 0) {
  using V = Vector<T, N>;
  for (; j + N <= size; j += N) write(to + j, V(read<V>(to + j) + term(j, V{})));
  if constexpr (N > 1) {
    if (j < size) add_to<T, N / 2>(to, size, term, j);
  }
}

}  // namespace

template <class T>
void overlap_add(const Overlap<T>& job) {
  const Index length = job.patch_width * job.channels, size = job.patch_height * length;
  std::vector<T> window(job.window, job.window + job.patch_height * job.patch_width), taper(size);
  for (Index k = 0; k < size; ++k) taper[k] = window[k / job.channels];
  const Index top = job.tops[0], rows = job.tops[job.down - 1] + job.patch_height - top;
  const int workers = workers_for(0.5 * job.count * job.down * job.across * size);
  // A task owns some rows of a canvas, so the order of each sum is fixed.
  const Tiling bands(job.count, rows, 1, ceil_div(rows, ceil_div(workers, job.count)), 1);
  parallel_for(bands.size(), workers, [&](Index task, int) {
    const Tiling::Tile band = bands[task];
    const Index width = job.width, channels = job.channels, patch_width = job.patch_width;
    for (Index a = 0; a < job.down; ++a) {
      const Index first = std::max<Index>(0, top + band.rows.first - job.tops[a]);
      const Index end = std::min<Index>(job.patch_height, top + band.rows.end() - job.tops[a]);
      for (Index b = 0; b < job.across && first < end; ++b) {
        const Index patch = (band.image * job.down + a) * job.across + b;
        const T weight = job.weights ? job.weights[patch] : 1;
        const Index pixel = (band.image * job.height + job.tops[a] + first) * width + job.lefts[b];
        const T* values = job.patches + patch * size + first * length;
        const T *tapers = &taper[first * length], *shares = &window[first * patch_width];
        T *canvas = job.canvas + pixel * channels, *coverage = job.coverage + pixel;
        for (Index i = first; i < end; ++i) {
          add_to(canvas, length, [&](Index j, auto like) {
            return weight * read<decltype(like)>(tapers + j) * read<decltype(like)>(values + j);
          });
          add_to(coverage, patch_width,
                 [&](Index j, auto like) { return weight * read<decltype(like)>(shares + j); });
          values += length, tapers += length, shares += patch_width;
          canvas += width * channels, coverage += width;
        }
      }
    }
  });
}

template void overlap_add(const Overlap<float>&);
template void overlap_add(const Overlap<double>&);

}  // namespace eigenwhite
