// Loads a tile of an image as lines, so that a vector runs along one channel of one row.
#pragma once

#include "kernels/images.hpp"
#include "kernels/load.hpp"

namespace eigenwhite {

template <class T>
class LineLoader {
 public:
  // `shift` has one value a channel, which T must hold exactly.
  LineLoader(const Images& images, const double* shift)
      : images_(images), shift_(shift), loader_(Operand{images.lines()}) {}

  // Line y * channels + c of the tile is image(rows.first + y, columns, c) - shift[c]. Lines are
  // `pitch` apart, a whole number of packets, and end in zeros.
  void load(Index image, Range rows, Range columns, T* tile, Index pitch,
            LoadScratch& scratch) const {
    const Index stride = images_.channels * pitch;
    for (Index c = 0; c < images_.channels; ++c, tile += pitch) {
      loader_.load({images_.line(image, c, rows.first), rows.size}, columns, tile, stride, scratch);
      const Packet<T> shift = pset1<Packet<T>>(static_cast<T>(shift_[c]));
      const Index whole = columns.size / kLanes<T> * kLanes<T>;
      const Packet<T> valid = first_lanes<T>(columns.size - whole);
      for (T* line = tile; line != tile + rows.size * stride; line += stride) {
        const auto shifted = [&](Index x) { return ploadu<Packet<T>>(line + x) - shift; };
        Index x = 0;
        for (; x < whole; x += kLanes<T>) pstoreu(line + x, shifted(x));
        if (x < columns.size) pstoreu(line + x, pand(shifted(x), valid)), x += kLanes<T>;
        for (; x < pitch; x += kLanes<T>) pstoreu(line + x, Packet<T>{});
      }
    }
  }

 private:
  const Images& images_;
  const double* const shift_;
  const Loader<T> loader_;
};

}  // namespace eigenwhite
