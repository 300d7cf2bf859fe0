#include "kernels/gaussian.hpp"

#include "kernels/simd.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {

void gaussian(double* values, Index rows, Index columns, const double* samples, Index length,
              double gamma) {
  using P = Packet<double>;
  constexpr Index kTaskRows = 64, kW = kLanes<double>;
  const Range all{0, rows};
  parallel_for(
      all.pieces(kTaskRows), workers_for(rows * (5.0 * columns + length)), [&](Index task, int) {
        const Range part = all.piece(task, kTaskRows);
        for (Index i = part.first; i < part.end(); ++i) {
          Eigen::Map<Eigen::ArrayXd>(values + i * columns, columns) -=
              gamma * Eigen::Map<const Eigen::VectorXd>(samples + i * length, length).squaredNorm();
        }
        // The last few take a whole packet too, since the scalar function rounds differently.
        double *at = values + part.first * columns, *const end = values + part.end() * columns;
        for (; end - at >= kW; at += kW) pstoreu(at, Eigen::internal::pexp(ploadu<P>(at)));
        double rest[kW] = {};
        std::copy(at, end, rest);
        pstoreu(rest, Eigen::internal::pexp(ploadu<P>(rest)));
        std::copy_n(rest, end - at, at);
      });
}

}  // namespace eigenwhite
