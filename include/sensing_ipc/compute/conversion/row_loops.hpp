#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "sensing_ipc/compute/conversion/arithmetic.hpp"
#include "sensing_ipc/compute/conversion/plan.hpp"
#include "sensing_ipc/compute/conversion/source_rows.hpp"
#include "sensing_ipc/compute/vectorised.hpp"

// The CPU's inner loops. Each takes one row, which stays in the cache for the next.

namespace sensing_ipc::detail {

using byte_vector [[gnu::vector_size(16)]] = std::uint8_t;
using wide_vector [[gnu::vector_size(64)]] = std::uint8_t;

inline byte_vector load_vector(const std::uint8_t* from) {
  byte_vector bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return bytes;
}

inline void store_vector(std::uint8_t* to, byte_vector bytes) {
  std::memcpy(to, &bytes, sizeof bytes);
}

inline byte_vector shuffle(byte_vector bytes, byte_vector from) {
#ifdef __clang__
  // clang makes one instruction of this loop, unless it has hoisted the indices out of the
  // caller's.
  asm volatile("" : "+x"(from));
  byte_vector result{};
#pragma unroll
  for (int i = 0; i < 16; ++i) result[i] = bytes[from[i]];
  return result;
#else
  return __builtin_shuffle(bytes, from);
#endif
}

/// Moves pixels from one byte order to another. Colour does not become gray here.
class reorderer {
 public:
  reorderer(byte_order from, byte_order to) : from_{from}, to_{to} {
    for (std::uint32_t byte = 0; byte < pixels_in(sources_.size()) * to.channels; ++byte) {
      const std::uint32_t channel = to.swapped(byte % to.channels);
      if (channel == 3 && from.channels < 4) {
        opaque_[byte] = 255;
      } else {
        sources_[byte] =
            static_cast<std::uint8_t>((byte / to.channels * from.channels) + from.swapped(channel));
      }
    }
  }

  /// The reordered row, which is `in` itself if the orders are the same.
  const std::uint8_t* view(const std::uint8_t* in, std::uint8_t* spare, std::size_t count) const {
    if (from_ == to_) return in;
    copy(in, spare, count);
    return spare;
  }

  void copy(const std::uint8_t* in, std::uint8_t* out, std::size_t count) const {
    if (from_ == to_) {
      if (in != out) std::memcpy(out, in, count * to_.channels);
      return;
    }
    if (from_ == gray_order && to_.channels == 3) {
      return for_each_lane(static_cast<std::ptrdiff_t>(count), [=](std::ptrdiff_t x) {
        out[3 * x] = out[(3 * x) + 1] = out[(3 * x) + 2] = in[x];
      });
    }
    std::size_t x = 0;
#if defined(__x86_64__) && !defined(__clang__)
    if (widest_instructions() == instruction_set::avx512)
      x = copy_vectors<wide_vector>(in, out, count);
#endif
    x += copy_vectors<byte_vector>(in + (x * from_.channels), out + (x * to_.channels), count - x);
    for (; x < count; ++x) {
      for (std::uint32_t byte = 0; byte < to_.channels; ++byte) {
        out[(x * to_.channels) + byte] = in[(x * from_.channels) + sources_[byte]] | opaque_[byte];
      }
    }
  }

 private:
  [[nodiscard]] std::size_t pixels_in(std::size_t vector_bytes) const {
    return vector_bytes / std::max(from_.channels, to_.channels);
  }

  // Each step moves whole vectors, and so stops short of the end of both rows. Returns the pixels
  // done.
  template <class Vector>
  std::size_t copy_vectors(const std::uint8_t* in, std::uint8_t* out, std::size_t count) const {
    const std::size_t pixels = pixels_in(sizeof(Vector));
    const std::size_t margin = sizeof(Vector) / std::min(from_.channels, to_.channels);
    const std::size_t steps = count > margin ? (count - margin + pixels - 1) / pixels : 0;
    vectorised([this, in, out, steps, in_step = pixels * from_.channels,
                out_step = pixels * to_.channels] {
      Vector sources;
      Vector opaque;
      std::memcpy(&sources, sources_.data(), sizeof(Vector));
      std::memcpy(&opaque, opaque_.data(), sizeof(Vector));
      sources &= sizeof(Vector) - 1;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < steps; ++i) {
        Vector bytes;
        std::memcpy(&bytes, in + (i * in_step), sizeof(Vector));
#ifdef __clang__
        bytes = shuffle(bytes, sources) | opaque;
#else
        bytes = __builtin_shuffle(bytes, sources) | opaque;
#endif
        std::memcpy(out + (i * out_step), &bytes, sizeof(Vector));
      }
    });
    return steps * pixels;
  }

  byte_order from_;
  byte_order to_;
  std::array<std::uint8_t, 64>
      sources_{};  ///< For the widest vector; narrower ones take its start.
  std::array<std::uint8_t, 64> opaque_{};
};

inline std::uint32_t load_word(const std::uint8_t* bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Moving a pixel in halves keeps the loop around it in 16-bit lanes.

inline pixel load_pixel(const std::uint8_t* rgba, std::ptrdiff_t x) {
  std::uint16_t red_green = 0;
  std::uint16_t blue_alpha = 0;
  std::memcpy(&red_green, rgba + (4 * x), 2);
  std::memcpy(&blue_alpha, rgba + (4 * x) + 2, 2);
  return {red_green, blue_alpha};
}

inline void store_pixel(std::uint8_t* rgba, std::ptrdiff_t x, pixel value) {
  std::memcpy(rgba + (4 * x), &value.red_green, 2);
  std::memcpy(rgba + (4 * x) + 2, &value.blue_alpha, 2);
}

// `decode` gives `count` pixels from column `first`, in `decoded_order`, written to `out` unless
// the source has them already.

inline byte_order decoded_order(const source_image& source) {
  if (source.kind == source_kind::interleaved) return source.order;
  return source.kind < source_kind::nv12 ? gray_order : rgba_order;
}

inline const std::uint8_t* decode(const interleaved_row& row, std::ptrdiff_t first,
                                  std::ptrdiff_t /*count*/, std::uint8_t* /*out*/) {
  return row.bytes + (first * row.order.channels);
}

template <class Sample, int Step, int Offset>
const std::uint8_t* decode(const luma_row<Sample, Step, Offset>& row, std::ptrdiff_t first,
                           std::ptrdiff_t count, std::uint8_t* out) {
  for_each_lane(count, [=](std::ptrdiff_t i) { out[i] = row.level(first + i); });
  return out;
}

/// Fills in what lies before and after `pairs` pairs that begin `lead` pixels into `out`.
template <class Row>
const std::uint8_t* decode_ends(const Row& row, std::ptrdiff_t first, std::ptrdiff_t count,
                                std::ptrdiff_t lead, std::ptrdiff_t pairs, std::uint8_t* out) {
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    if (i == lead) i += 2 * pairs;
    if (i < count) store_pixel(out, i, row.at(first + i));
  }
  return out;
}

template <source_kind Kind>
const std::uint8_t* decode(const yuv_row<Kind>& row, std::ptrdiff_t first, std::ptrdiff_t count,
                           std::uint8_t* out) {
  const std::ptrdiff_t lead = first % 2;
  const std::ptrdiff_t pairs = (count - lead) / 2;
  for_each_lane(pairs, [row, start = (first + 1) / 2, out = out + (4 * lead)](std::ptrdiff_t i) {
    const pixel even = row.in_pair(start + i, 0);
    const pixel odd = row.in_pair(start + i, 1);
    store_pixel(out, 2 * i, even);
    store_pixel(out, (2 * i) + 1, odd);
  });
  return decode_ends(row, first, count, lead, pairs, out);
}

template <class Sample>
const std::uint8_t* decode(const bayer_row<Sample>& row, std::ptrdiff_t first, std::ptrdiff_t count,
                           std::uint8_t* out) {
  // Pairs start on green, and have a neighbour on each side.
  const std::ptrdiff_t lead = first % 2 == row.first_green ? 2 : 1;
  const std::ptrdiff_t pairs = std::max<std::ptrdiff_t>(count - lead - 1, 0) / 2;
  const auto loop = [&]<bool HasRed>(std::bool_constant<HasRed>) {
    for_each_lane(pairs, [row, start = first + lead, out = out + (4 * lead)](std::ptrdiff_t i) {
      const std::ptrdiff_t x = start + (2 * i);
      const pixel green = row.between(x - 1, x, x + 1, true, HasRed);
      const pixel next = row.between(x, x + 1, x + 2, false, HasRed);
      store_pixel(out, 2 * i, green);
      store_pixel(out, (2 * i) + 1, next);
    });
  };
  row.has_red ? loop(std::true_type{}) : loop(std::false_type{});
  return decode_ends(row, first, count, lead, pairs, out);
}

/// Room for a row in any byte order.
inline std::vector<std::uint8_t> row_buffer(std::uint32_t pixels) {
  return std::vector<std::uint8_t>(4 * std::size_t{pixels});
}

/// Row `y` of the crop in `decoded_order`, at `out` or in the source itself.
inline const std::uint8_t* decode_row(const conversion_plan& plan, std::uint32_t y,
                                      std::uint8_t* out) {
  const std::uint8_t* row = nullptr;
  with_row_type(plan.source.kind, [&]<class Row>(std::type_identity<Row>) {
    row = decode(Row{plan.source, plan.crop.y + y}, plan.crop.x, plan.crop.width, out);
  });
  return row;
}

}  // namespace sensing_ipc::detail
