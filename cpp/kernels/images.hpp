// A stack of images in any layout, and the matrices that the loader can read it as.
#pragma once

#include "kernels/samples.hpp"

namespace eigenwhite {

struct Images {
  Samples whole;  // one image a row
  Index count, height, width, channels;
  Index image_step, row_step, column_step, channel_step;  // bytes

  // Row line(image, channel, y) holds that line's `width` values.
  Samples lines() const {
    Samples view = whole;
    view.rows.append(channels, channel_step);
    view.rows.append(height, row_step);
    view.features = Axes(width, column_step);
    return view;
  }
  Index line(Index image, Index channel, Index y) const {
    return (image * channels + channel) * height + y;
  }

  // Row image * width + x holds that column's values, in (y, channel) order.
  Samples columns() const {
    Samples view = whole;
    view.rows.append(width, column_step);
    view.features = Axes(height, row_step);
    view.features.append(channels, channel_step);
    return view;
  }
};

// Cuts a rows x columns grid in each of `count` images into numbered tiles.
class Tiling {
 public:
  struct Tile {
    Index image;
    Range rows, columns;
  };

  Tiling(Index count, Index rows, Index columns, Index tile_height, Index tile_width)
      : rows_{0, rows},
        columns_{0, columns},
        height_(tile_height),
        width_(tile_width),
        across_(columns_.pieces(width_)),
        per_image_(rows_.pieces(height_) * across_),
        size_(count * per_image_) {}

  Index size() const { return size_; }
  Tile operator[](Index i) const {
    return {i / per_image_, rows_.piece(i % per_image_ / across_, height_),
            columns_.piece(i % across_, width_)};
  }

 private:
  Range rows_, columns_;
  Index height_, width_, across_, per_image_, size_;
};

}  // namespace eigenwhite
