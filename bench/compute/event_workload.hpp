#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "sensing_ipc/compute/stacked_histogram.hpp"

namespace bench {

/// One window of a 1280x720 camera at 9 million events a second, as a detector takes it.
struct event_workload {
  static constexpr std::size_t count = 450'000;
  static constexpr std::int64_t window_end = 50'000;
  static constexpr sensing_ipc::histogram_options options{
      .width = 1280, .height = 720, .downsample = 2};

  /// Skewed input has a quarter of its events on 16 hot pixels, which downsampling keeps, and half
  /// of them on one object of 64x64 pixels.
  explicit event_workload(bool skewed) : name{skewed ? "hot pixels" : "uniform"} {
    std::mt19937 random{5};
    const auto below = [&](unsigned end) { return static_cast<std::uint16_t>(random() % end); };
    for (std::size_t i = 0; i < count; ++i) {
      t.push_back(static_cast<std::int64_t>(i * window_end / count));
      p.push_back(static_cast<std::int8_t>(below(2)));
      const unsigned kind = skewed ? below(4) : 3;
      const unsigned hot = below(16);
      x.push_back(
          static_cast<std::uint16_t>(kind == 0 ? 1 + (78 * hot) : below(kind < 3 ? 64 : 1280)));
      y.push_back(
          static_cast<std::uint16_t>(kind == 0 ? 1 + (44 * hot) : below(kind < 3 ? 64 : 720)));
    }
  }

  [[nodiscard]] sensing_ipc::event_columns columns() const { return {t, x, y, p}; }

  const char* name;
  std::vector<std::int64_t> t;
  std::vector<std::uint16_t> x;
  std::vector<std::uint16_t> y;
  std::vector<std::int8_t> p;
};

}  // namespace bench
