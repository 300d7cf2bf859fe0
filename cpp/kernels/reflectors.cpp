#include <vector>

#include "kernels/copy.hpp"
#include "kernels/microkernel.hpp"
#include "kernels/scatter.hpp"
#include "kernels/tridiagonal.hpp"
#include "runtime/buffer.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Arithmetic = Floating<double>;
using P = Packet<double>;

constexpr Index kW = kLanes<double>, kColumns = kPanel<Arithmetic>, kItem = sizeof(double);
constexpr Index kGroup = 32;         // reflectors applied together
constexpr Index kPanelsPerTask = 4;  // of vectors, which share each group's trip from memory

// Consecutive reflectors V, over the indices from the first one's number on.
class ReflectorGroup {
 public:
  void pack(double* reflectors, const double* factors, Index n, Range numbers) {
    factors_ = factors + numbers.first;
    size_ = numbers.size, height_ = round_up(n - numbers.first, kBlockRows);
    double* const corner = reflectors + numbers.first * (n + 1);
    const Index length = n - numbers.first;
    for (Index i = 0; i < size_; ++i) *std::fill_n(corner + i * n, i + 1, 0.0) = 1;
    const Samples rows{reinterpret_cast<char*>(corner),
                       reinterpret_cast<char*>(reflectors + n * n),
                       Dtype::f64,
                       kItem,
                       {size_, n * kItem},
                       {length, kItem}};
    gram(Operand{rows}, Products::float64, overlaps_.reserve(size_ * size_));
    double* const strips = strips_.filled(round_up(size_, kBlockRows) * height_, 0);
    for (Index i = 0; i < size_; i += kBlockRows) {
      copy_block(block_at(corner + i * n, n, 1), block_at(strips + i * height_, 1, kBlockRows),
                 std::min(kBlockRows, size_ - i), length, kItem);
    }
  }

  // panel -= V' c, where c_i = factor_i (v_i panel - sum over j > i of (v_i . v_j) c_j).
  template <Index Packets>
  EIGENWHITE_BLOCK_FUNCTION void apply(double* panel) const {
    alignas(kCacheLine) double amounts[kGroup * kColumns];
    const double* const strips = strips_.data();
    const Index size = size_, height = height_;
    for (Index i = 0; i < size; i += kBlockRows) {
      multiply<Arithmetic, kBlockRows, Packets>(strips + i * height + i * kBlockRows, 1, kBlockRows,
                                                panel + i * kColumns, height - i)
          .for_each([&](Index r, Index j, P sum) {
            pstoreu(amounts + (i + r) * kColumns + j * kW, sum);
          });
    }
    for (Index i = size - 1; i >= 0; --i) {
      P own[Packets];
      unrolled<Packets>([&](auto j) {
        double* const at = amounts + i * kColumns + j * kW;
        pstoreu(at, own[j] = ploadu<P>(at) * pset1<P>(-factors_[i]));
      });
      for (Index above = 0; above < i; ++above) {
        const P overlap = pset1<P>(overlaps_.data()[i * size + above]);
        unrolled<Packets>([&](auto j) {
          double* const at = amounts + above * kColumns + j * kW;
          pstoreu(at, pmadd(overlap, own[j], ploadu<P>(at)));
        });
      }
    }
    for (Index top = 0; top < height; top += kBlockRows) {
      BlockSums<Arithmetic, kBlockRows, Packets> sums;
      for (Index i = 0; i < std::min(size, top + kBlockRows); i += kBlockRows) {
        const double* const square = strips + i * height + top * kBlockRows;
        unrolled<kBlockRows>([&](auto k) {
          sums.add([&](auto r) { return pset1<P>(square[r * kBlockRows + k]); },
                   [&](auto j) { return ploadu<P>(amounts + (i + k) * kColumns + j * kW); });
        });
      }
      sums.for_each([&](Index r, Index j, P sum) {
        double* const at = panel + (top + r) * kColumns + j * kW;
        pstoreu(at, ploadu<P>(at) + sum);
      });
    }
  }

 private:
  const double* factors_;
  Index size_, height_;
  // Each kBlockRows reflectors, interleaved value by value.
  Buffer<double> strips_, overlaps_;
};

}  // namespace

void apply_reflectors(double* reflectors, const double* factors, Index n, double* rows,
                      Index count) {
  if (count == 0) return;
  const Range numbers{0, n - 1}, vectors{0, count};
  std::vector<ReflectorGroup> groups(numbers.pieces(kGroup));
  parallel_for(groups.size(), workers_for(4.0 * n * n), [&](Index g, int) {
    groups[g].pack(reflectors, factors, n, numbers.piece(g, kGroup));
  });

  const int workers = workers_for(1.0 * n * n * count / kW);
  const Index share =
      even_piece(count, std::min(kPanelsPerTask * kColumns, count / (4 * workers)), kColumns);
  const Index panel_size = round_up(n, kBlockRows) * kColumns;
  std::vector<Buffer<double>> scratch(workers);
  parallel_for(vectors.pieces(share), workers, [&](Index task, int worker) {
    const Range mine = vectors.piece(task, share);
    double* const panels = scratch[worker].filled(mine.pieces(kColumns) * panel_size, 0);
    const auto for_each_panel = [&](auto visit) {
      for (Index p = 0; p < mine.pieces(kColumns); ++p) {
        const Range some = mine.piece(p, kColumns);
        visit(panels + p * panel_size, block_at(rows + some.first * n, n, 1), some.size);
      }
    };
    for_each_panel([&](double* panel, Block given, Index size) {
      copy_block(given, block_at(panel, 1, kColumns), size, n, kItem);
    });
    for (Index g = groups.size() - 1; g >= 0; --g) {
      if (g % 16 == 15) checkpoint();
      for_each_panel([&](double* panel, Block, Index size) {
        with_packets<Arithmetic>(
            size, [&](auto packets) { groups[g].apply<packets>(panel + g * kGroup * kColumns); });
      });
    }
    for_each_panel([&](double* panel, Block given, Index size) {
      copy_block(block_at(panel, 1, kColumns), given, size, n, kItem);
    });
  });
}

}  // namespace eigenwhite
