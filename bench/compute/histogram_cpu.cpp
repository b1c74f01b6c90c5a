// The stacked histogram on one CPU core, against counting in 32-bit cells and then clipping.

#include <algorithm>
#include <cstdio>
#include <vector>

#include "event_workload.hpp"
#include "timing.hpp"

namespace si = sensing_ipc;
using workload = bench::event_workload;

namespace {

/// It has every advantage: constant options, its cells allocated once, and no check of its input.
void plain_histogram(const workload& events, std::vector<std::uint32_t>& counts,
                     std::vector<std::uint8_t>& output) {
  constexpr si::histogram_options options = workload::options;
  constexpr std::size_t width = options.width / 2;
  constexpr std::size_t height = options.height / 2;
  std::ranges::fill(counts, 0);
  const auto duration = static_cast<double>(events.t.back() - events.t.front());
  for (std::size_t i = 0; i < workload::count; ++i) {
    const std::size_t x = events.x[i];
    const std::size_t y = events.y[i];
    if (x >= options.width || y >= options.height || x % 2 == 0 || y % 2 == 0) continue;
    const double position = static_cast<double>(events.t[i] - events.t.front()) / duration;
    const auto bin =
        std::min(options.bins - 1, static_cast<std::uint32_t>(position * options.bins));
    const std::size_t channel = bin + (events.p[i] > 0 ? options.bins : 0);
    ++counts[(((channel * height) + (y / 2)) * width) + (x / 2)];
  }
  std::ranges::transform(counts, output.begin(), [](std::uint32_t count) {
    return static_cast<std::uint8_t>(std::min(count, workload::options.cutoff));
  });
}

}  // namespace

int main() {
  const si::layout shape = histogram_layout(workload::options);
  std::vector<std::uint8_t> ours(shape.size_bytes());
  std::vector<std::uint8_t> theirs(ours.size());
  std::vector<std::uint32_t> counts(ours.size());
  std::printf("Median µs for %zu events\n%-12s %8s %8s\n", workload::count, "", "ours", "plain");
  for (const bool skewed : {false, true}) {
    const workload events{skewed};
    const auto histogram = [&] {
      stacked_histogram(events.columns(), {&workload::window_end, 1}, workload::options,
                        si::view<si::host_memory>{shape, ours.data()});
    };
    const auto [fast, plain] =
        bench::race(101, histogram, [&] { plain_histogram(events, counts, theirs); });
    std::printf("%-12s %8.0f %8.0f %6.2fx\n", events.name, fast, plain, plain / fast);
    if (ours != theirs) {
      std::puts("the results differ");
      return 1;
    }
  }
}
