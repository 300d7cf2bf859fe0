#include "kernels/sparse.hpp"

#include <atomic>

#include "kernels/microkernel.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Arithmetic = Floating<double>;
constexpr Index kMostPackets = 8, kTaskRows = 128;

template <Index Packets, class Left>
EIGENWHITE_BLOCK_FUNCTION bool multiply_rows(const Left& left, Range rows, const double* right,
                                             Index count, double* out) {
  for (Index i = rows.first; i < rows.end(); ++i) {
    const Index first = left.starts[i], end = left.starts[i + 1];
    if (first < 0 || end > left.size) return false;
    BlockSums<Arithmetic, 1, Packets> sums;
    for (Index k = first; k < end; ++k) {
      const Index column = left.columns[k];
      if (column < 0 || column >= left.width) return false;
      sums.add([&](auto) { return Arithmetic::broadcast(left.values[k]); },
               [&](auto j) {
                 return ploadu<Packet<double>>(right + column * count + j * kLanes<double>);
               });
    }
    sums.for_each(
        [&](Index, Index j, auto sum) { pstoreu(out + i * count + j * kLanes<double>, sum); });
  }
  return true;
}

}  // namespace

template <class Value, class Position>
bool sparse_product(const SparseRows<Value, Position>& left, const double* right, Index count,
                    double* out) {
  const Range rows{0, left.rows};
  std::atomic<bool> valid{true};
  parallel_for(rows.pieces(kTaskRows), workers_for(0.5 * left.size * count), [&](Index task, int) {
    for (Index j = 0; j < count; j += kMostPackets * kLanes<double>) {
      with_packets<Arithmetic, kMostPackets>(count - j, [&](auto packets) {
        if (!multiply_rows<packets>(left, rows.piece(task, kTaskRows), right + j, count, out + j)) {
          valid = false;
        }
      });
    }
  });
  return valid;
}

template bool sparse_product(const SparseRows<float, std::int32_t>&, const double*, Index, double*);
template bool sparse_product(const SparseRows<float, std::int64_t>&, const double*, Index, double*);
template bool sparse_product(const SparseRows<double, std::int32_t>&, const double*, Index,
                             double*);
template bool sparse_product(const SparseRows<double, std::int64_t>&, const double*, Index,
                             double*);

}  // namespace eigenwhite
