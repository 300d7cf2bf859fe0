#include "kernels/shrink.hpp"

#include <Eigen/Core>

#include "runtime/pool.hpp"

namespace eigenwhite {

template <class T>
void shrink(T* coefficients, const T* pilot, Index rows, Index columns, T level, T* weights) {
  using Row = Eigen::Array<T, Eigen::Dynamic, 1>;
  constexpr Index kTaskRows = 256;
  const Range all{0, rows};
  parallel_for(all.pieces(kTaskRows), workers_for(1.0 * rows * columns), [&](Index task, int) {
    const Range part = all.piece(task, kTaskRows);
    Row gains(columns);
    for (Index i = part.first; i < part.end(); ++i) {
      Eigen::Map<Row> row(coefficients + i * columns, columns);
      if (pilot) {
        const auto power = Eigen::Map<const Row>(pilot + i * columns, columns).square();
        gains = power / (power + level * level);
      } else {
        gains = row.abs().matrix().cwiseTypedGreater(level);
      }
      row *= gains;
      weights[i] = 1 / (1 + gains.square().sum());
    }
  });
}

template void shrink(float*, const float*, Index, Index, float, float*);
template void shrink(double*, const double*, Index, Index, double, double*);

}  // namespace eigenwhite
