#include <doctest/doctest.h>

#include "device_array.hpp"
#include "event_samples.hpp"
#include "refusal.hpp"

using namespace sensing_ipc;
using namespace sensing_ipc::testing;
using cells = std::vector<std::uint8_t>;

namespace {

/// Starts `offset` bytes into its buffer, as cells are counted through aligned words.
cells histogram_on_gpu(const recording& events, const std::vector<std::int64_t>& ends,
                       const histogram_options& options, std::size_t offset = 0) {
  const device_array t{events.t};
  const device_array x{events.x};
  const device_array y{events.y};
  const device_array p{events.p};
  const std::size_t n = events.t.size();
  const layout shape = histogram_layout(options, ends.size());
  const device_array output{cells(offset + shape.size_bytes() + 4, 0xa5)};
  stacked_histogram({{t.data(), n}, {x.data(), n}, {y.data(), n}, {p.data(), n}, memory_kind::cuda},
                    ends, options, view<cuda_memory>{shape, output.data() + offset});
  const cells all = output.download();
  const auto first = all.begin() + static_cast<std::ptrdiff_t>(offset);
  CHECK(cells(all.begin(), first) == cells(offset, 0xa5));
  CHECK(cells(all.end() - 4, all.end()) == cells(4, 0xa5));
  return {first, all.end() - 4};
}

void push_on_gpu(event_windows& windows, const packet& next) {
  const device_array events{next.events};
  windows.push(next.view(memory_kind::cuda, events.data()), next.span);
}

}  // namespace

TEST_CASE("the GPU's histograms are as defined") {
  const recording reference = reference_recording();
  for (const std::uint32_t downsample : {1, 2}) {
    histogram_options options = reference_options;
    options.downsample = downsample;
    REQUIRE(histogram_on_gpu(reference, reference_ends(), options) ==
            defined_histogram(reference, reference_ends(), options));
  }
  std::mt19937 random{9};
  for (std::size_t round = 0; round < 200; ++round) {
    const random_events job{random};
    REQUIRE(histogram_on_gpu(job.events, job.ends, job.options, round % 4) ==
            defined_histogram(job.events, job.ends, job.options));
  }
}

TEST_CASE("the GPU takes more windows, and longer ones, than one launch covers") {
  const recording events = reference_recording();
  const histogram_options options{.width = 304,
                                  .height = 240,
                                  .window_us = 500'000,
                                  .bins = 22,
                                  .cutoff = 255,
                                  .downsample = 7};
  std::vector<std::int64_t> ends;
  for (std::int64_t end = 600'000; end > 0; end -= 9000) ends.push_back(end);
  REQUIRE(histogram_on_gpu(events, ends, options) == defined_histogram(events, ends, options));
}

TEST_CASE("the GPU refuses bad events") {
  recording events = reference_recording();
  const auto run = [&] { histogram_on_gpu(events, {50'000}, reference_options); };
  events.p[150'000] = 2;
  check_refusal("event 150000 has a polarity", run);
  events.p[150'000] = 1;
  events.t[1024] = -1;
  check_refusal("event 1024 is earlier", run);
  std::ranges::reverse(events.t);
  check_refusal("times go backwards", run);
}

TEST_CASE("a stream's windows on the GPU are as defined") {
  std::mt19937 random{10};
  for (int round = 0; round < 40; ++round) {
    const random_events job{random};
    const std::int64_t start = job.events.t.empty() ? 0 : job.events.t.front();
    const layout shape = histogram_layout(job.options);
    const device_array output{cells(shape.size_bytes() + 4)};
    event_windows windows{job.options, {.stride_us = 1000, .memory = memory_kind::cuda}};
    for (const packet& each : packets_of(job.events, {start, start + 9000}, random)) {
      push_on_gpu(windows, each);
      while (windows.ready()) {
        const std::int64_t end = windows.write_next(view<cuda_memory>{shape, output.data()});
        cells written = output.download();
        written.resize(shape.size_bytes());
        REQUIRE(written == defined_histogram(job.events, {end}, job.options));
      }
    }
  }
}

TEST_CASE("a bad packet is refused before its window can be published") {
  const histogram_options options{.width = 2, .height = 2, .window_us = 100};
  recording events;
  events.add(10, 0, 0, 0);
  events.add(20, 0, 0, 0);
  packet swapped{events.columns(), {0, 101}};
  std::swap(swapped.events[0], swapped.events[1]);
  const device_array output{cells(histogram_layout(options).size_bytes())};
  const view<cuda_memory> window{histogram_layout(options), output.data()};
  event_windows windows{options, {.memory = memory_kind::cuda}};
  push_on_gpu(windows, swapped);
  check_refusal("event 1 is earlier", [&] { windows.write_next(window); });
  push_on_gpu(windows, {{}, {101, 301}});
  CHECK(windows.write_next(window) == 300);
}
