#pragma once

#include <algorithm>
#include <cstddef>

namespace eigenwhite {

using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return ceil_div(n, step) * step; }

// The size, a multiple of `step`, that cuts n into the fewest near-equal pieces of about `limit`.
constexpr Index even_piece(Index n, Index limit, Index step) {
  const Index pieces = std::max<Index>(1, ceil_div(n, std::max(limit, step)));
  return std::max(step, round_up(ceil_div(n, pieces), step));
}

// The indices first, first + 1, ..., first + size - 1.
struct Range {
  Index first, size;

  Index end() const { return first + size; }
  Index pieces(Index length) const { return ceil_div(size, length); }
  Range piece(Index number, Index length) const {
    return {first + number * length, std::min(length, size - number * length)};
  }
};

}  // namespace eigenwhite
