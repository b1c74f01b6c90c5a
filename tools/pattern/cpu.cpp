#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "pattern/pattern.hpp"

namespace sensing_ipc::pattern {
namespace {

// With constant channels, and a copy of the recipe that no store can alias, this is vectorised.
template <class Sample, std::uint32_t Channels>
void draw_samples(const recipe plane, std::uint32_t y, Sample* row) {
  const auto columns = static_cast<std::uint32_t>(plane.shape.columns);
  for (std::uint32_t x = 0; x < columns; ++x) {
    for (std::uint32_t c = 0; c < Channels; ++c) *row++ = plane.sample<Sample>(x, y, c);
  }
}

void draw_row(const recipe& plane, std::uint32_t y, void* row) {
  with_sample_type(plane.shape.type, [&]<class Sample>(Sample) {
    auto* samples = static_cast<Sample*>(row);
    if (plane.shape.channels == 1) return draw_samples<Sample, 1>(plane, y, samples);
    if (plane.shape.channels == 2) return draw_samples<Sample, 2>(plane, y, samples);
    if constexpr (sizeof(Sample) == 1) {
      if (plane.shape.channels == 3) return draw_samples<Sample, 3>(plane, y, samples);
      draw_samples<Sample, 4>(plane, y, samples);
    }
  });
}

}  // namespace

void draw(const view<host_memory>& image, picture wanted) {
  for (std::uint32_t index = 0; index < image.layout().plane_count(); ++index) {
    const recipe plane{image.layout(), index, wanted};
    const auto target = image.plane(index);
    for (std::uint32_t y = 0; y < target.rows; ++y) draw_row(plane, y, target.row(y));
  }
}

std::optional<std::string> first_difference(const const_view<host_memory>& image, picture wanted) {
  if (!image.layout().is_image()) return to_string(image.layout()) + " is not an image";
  std::vector<std::uint8_t> expected;
  for (std::uint32_t index = 0; index < image.layout().plane_count(); ++index) {
    const recipe plane{image.layout(), index, wanted};
    const auto found = image.plane(index);
    expected.resize(found.row_bytes);
    for (std::uint32_t y = 0; y < found.rows; ++y) {
      draw_row(plane, y, expected.data());
      if (std::memcmp(expected.data(), found.row(y), found.row_bytes) == 0) continue;
      const auto [right, wrong] = std::mismatch(expected.begin(), expected.end(), found.row(y));
      if (right == expected.end()) return fmt::format("row {} changed while it was read", y);
      return fmt::format("byte {} of row {} of plane {} is {}, and should be {}",
                         right - expected.begin(), y, index, *wrong, *right);
    }
  }
  return std::nullopt;
}

std::optional<std::uint16_t> read_counter(const const_view<host_memory>& image) {
  if (image.layout().width <= (counter_bits - 1) * cell_side) return std::nullopt;
  const recipe plane{image.layout(), 0, {}};
  const std::uint32_t luma = plane.chroma_channels & 1U;
  return with_sample_type(plane.shape.type, [&]<class Sample>(Sample) {
    const Sample* row = image.plane().row<Sample>(0);
    std::uint32_t number = 0;
    for (std::uint32_t bit = 0; bit < counter_bits; ++bit) {
      number = 2 * number + (row[bit * cell_side * plane.shape.channels + luma] != 0 ? 1 : 0);
    }
    return static_cast<std::uint16_t>(number);
  });
}

}  // namespace sensing_ipc::pattern
