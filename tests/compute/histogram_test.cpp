#include "sensing_ipc/compute/stacked_histogram.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cstdio>
#include <limits>
#include <memory>

#include "event_samples.hpp"
#include "instruction_sets.hpp"
#include "refusal.hpp"
#include "sensing_ipc/compute/event_windows.hpp"

using namespace sensing_ipc;
using namespace sensing_ipc::testing;
using cells = std::vector<std::uint8_t>;
using times = std::vector<std::int64_t>;

namespace {

constexpr histogram_options one_pixel{.width = 1, .height = 1, .window_us = 100, .bins = 1};

cells histogram(const event_columns& events, const times& ends, const histogram_options& options) {
  const layout shape = histogram_layout(options, ends.size());
  cells result(shape.size_bytes(), 0xa5);
  stacked_histogram(events, ends, options, view<host_memory>{shape, result.data()});
  return result;
}

std::string sha256(const cells& bytes) {
  using file = std::unique_ptr<FILE, int (*)(FILE*)>;
  const file input{std::tmpfile(), std::fclose};
  REQUIRE(std::fwrite(bytes.data(), bytes.size(), 1, input.get()) == 1);
  REQUIRE(std::fflush(input.get()) == 0);
  const std::string command = "sha256sum /dev/fd/" + std::to_string(::fileno(input.get()));
  std::string digest(64, ' ');
  REQUIRE(std::fread(digest.data(), 64, 1, file{::popen(command.c_str(), "r"), ::pclose}.get()) ==
          1);
  return digest;
}

/// Collects what an `event_windows` writes.
struct collector {
  explicit collector(const histogram_options& histogram, const event_windows_options& options = {})
      : shape{histogram_layout(histogram)}, windows{histogram, options} {}

  void push(const packet& next) {
    windows.push(next.view(), next.span);
    drain();
  }

  void drain() {
    while (windows.ready()) {
      output.resize(output.size() + shape.size_bytes(), 0xa5);
      ends.push_back(windows.write_next(
          view<host_memory>{shape, &output[output.size() - shape.size_bytes()]}));
    }
  }

  layout shape;
  event_windows windows;
  times ends;
  cells output;
};

recording darker_at(const times& all) {
  recording events;
  for (const std::int64_t t : all) events.add(t, 0, 0, 0);
  return events;
}

packet packet_at(const times& all, event_packet_info span) {
  return {darker_at(all).columns(), span};
}

}  // namespace

TEST_CASE("the reference recording gives evlib's bytes, in a batch and as a stream") {
  const recording events = reference_recording();
  std::mt19937 random{6};
  for (const auto& [downsample, digest] :
       {std::pair{1U, "722c3395133e0608650060d1b9103ebeb801ee74ed39c06f154dd0c37ad5d531"},
        {2U, "3025f2757a56b4a347c3bd61b93e031988669f18d31e1b67109bd88f830bf438"}}) {
    histogram_options options = reference_options;
    options.downsample = downsample;
    const cells batch = histogram(events.columns(), reference_ends(), options);
    CHECK(sha256(batch) == digest);

    collector stream{options};
    for (const packet& each : packets_of(events, {0, 550'001}, random)) stream.push(each);
    CHECK(stream.ends == reference_ends());
    CHECK(stream.output == batch);
  }
}

TEST_CASE("random windows are as defined") {
  on_each_instruction_set([] {
    std::mt19937 random{7};
    for (int round = 0; round < 100; ++round) {
      const random_events job{random};
      REQUIRE(histogram(job.events.columns(), job.ends, job.options) ==
              defined_histogram(job.events, job.ends, job.options));
    }
  });
}

TEST_CASE("a stream's windows are as defined, whether they overlap or leave gaps") {
  std::mt19937 random{8};
  for (int round = 0; round < 60; ++round) {
    const random_events job{random};
    const std::int64_t start = job.events.t.empty() ? 0 : job.events.t.front();
    const auto stride = static_cast<std::int64_t>(500 + (random() % 3000));
    collector stream{job.options, {.stride_us = stride}};
    for (const packet& each : packets_of(job.events, {start, start + 9000}, random))
      stream.push(each);
    REQUIRE(!stream.ends.empty());
    CHECK(stream.ends[0] % stride == 0);
    CHECK(stream.ends[0] - job.options.window_us >= start);
    CHECK(stream.ends[0] - job.options.window_us - stride < start);
    REQUIRE(stream.output == defined_histogram(job.events, stream.ends, job.options));
  }
}

TEST_CASE("bins are found in binary64, dividing first") {
  const cells result =
      histogram(darker_at({0, 15, 22}).columns(), {22}, {.width = 1, .height = 1, .bins = 22});
  CHECK(result[14] == 1);
  CHECK(result[15] == 0);
}

TEST_CASE("a cell saturates, and both ends of a window count") {
  CHECK(histogram(darker_at(times(258, 5)).columns(), {5}, one_pixel) == cells{10, 0});
  CHECK(histogram(darker_at({-1, 0, 100, 101}).columns(), {100}, one_pixel) == cells{2, 0});
  constexpr std::int64_t earliest = std::numeric_limits<std::int64_t>::min();
  CHECK(histogram(darker_at({earliest, 0}).columns(), {earliest + 1}, one_pixel) == cells{1, 0});
}

TEST_CASE("columns may be of any integer type, and lie in packed records") {
  const auto check = [&]<class T>(T) {
    const std::vector<T> t{1, 2, 3};
    const std::vector<T> x{0, std::numeric_limits<T>::max(), 0};
    const std::array<bool, 3> p{false, true, true};
    const std::vector<T> y(3);
    CHECK(histogram({t, x, y, p}, {3}, one_pixel) == cells{1, 1});
  };
  std::apply([&](auto... zero) { (check(zero), ...); },
             std::tuple<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                        std::uint32_t, std::int64_t, std::uint64_t>{});

  cells records(22);  // A polarity, a coordinate and a time in 11 bytes.
  records[11] = 1;
  records[14] = 9;
  const event_column zeros{&records[1], 2, dtype::uint16, 11};
  CHECK(histogram({{&records[3], 2, dtype::int64, 11}, zeros, zeros, {records.data(), 2, 11}}, {9},
                  one_pixel) == cells{1, 1});
}

TEST_CASE("bad events are refused wherever they lie") {
  for (const std::size_t index : {1, 511, 512, 513, 1024, 1999}) {
    const std::string event = "event " + std::to_string(index);
    recording events = darker_at(times(2000, 5));
    events.p[index] = 2;
    check_refusal(event + " has a polarity", [&] { histogram(events.columns(), {0}, one_pixel); });
    events.p[index] = 1;
    events.t[index] = 4;
    check_refusal(event + " is earlier", [&] { histogram(events.columns(), {0}, one_pixel); });
  }
}

TEST_CASE("bad options, columns and outputs are refused") {
  const auto refused = [](const char* cause, const histogram_options& options) {
    check_refusal(cause, [&] { histogram_layout(options); });
  };
  refused("width and height", {});
  refused("above 255", {.width = 8, .height = 8, .cutoff = 256});
  refused("downsample", {.width = 8, .height = 8, .downsample = 9});
  refused("one bin", {.width = 8, .height = 8, .bins = 0});
  refused("1 GiB", {.width = 65536, .height = 65536});
  refused("negative", {.width = 8, .height = 8, .window_us = -1});

  const times two{1, 2};
  const times one{1};
  const event_column floats{two.data(), 2, dtype::float64, 8};
  check_refusal("y has 1 events", [&] { histogram({two, two, one, two}, {0}, one_pixel); });
  check_refusal("of integers", [&] { histogram({floats, two, two, two}, {0}, one_pixel); });
  check_refusal(
      "cuda memory", [&] { histogram({one, one, one, one, memory_kind::cuda}, {0}, one_pixel); },
      errc::memory_mismatch);
  cells room(64);
  const view<host_memory> gapped{histogram_layout(one_pixel), {{room.data(), 8}}};
  check_refusal("contiguous",
                [&] { stacked_histogram({two, two, two, two}, one, one_pixel, gapped); });
  const view<host_memory> gapped_packet{event_packet_layout(2), {{room.data(), 16}}};
  check_refusal("contiguous", [&] { pack_events({two, two, two, two}, {0, 9}, gapped_packet); });
  cells output(2);
  const view<host_memory> single{histogram_layout(one_pixel), output.data()};
  check_refusal(
      "must be 2 of uint8[2, 1, 1]", [&] { stacked_histogram({}, two, one_pixel, single); },
      errc::layout_mismatch);
}

TEST_CASE("a window waits for a packet that ends after it, or for the end of the stream") {
  collector stream{one_pixel};
  stream.push(packet_at({50, 100}, {0, 100}));
  CHECK(stream.ends.empty());
  stream.push(packet_at({100}, {100, 200}));
  CHECK(stream.output == cells{3, 0});
  stream.windows.finish();
  stream.drain();
  CHECK(stream.ends == times{100, 200});
}

TEST_CASE("no window is written that a missing or refused packet was in") {
  collector stream{one_pixel};
  stream.push(packet_at({10}, {0, 150}));
  SUBCASE("missing") { stream.windows.interrupt(); }
  SUBCASE("backwards") {
    check_refusal("backwards", [&] { stream.push(packet_at({}, {149, 160})); });
  }
  SUBCASE("not what its metadata says") {
    packet wrong = packet_at({170}, {150, 170});
    wrong.span.end_us = 160;
    check_refusal("outside its packet", [&] { stream.push(wrong); });
  }
  stream.push(packet_at({350}, {200, 401}));
  CHECK(stream.ends == times{100, 400});
  CHECK(stream.output == cells{1, 0, 1, 0});
  CHECK(stream.windows.interruptions() == 1);
}

TEST_CASE("a clock that jumps by years gives no flood of empty windows") {
  constexpr std::int64_t later = 1'000'000'000'000'000;
  collector stream{one_pixel};
  stream.push(packet_at({}, {0, 101}));
  stream.push(packet_at({}, {later, later + 201}));
  CHECK(stream.ends == times{100, later + 200});
}

TEST_CASE("a stream refuses what it cannot hold or place") {
  collector stream{one_pixel, {.max_events = 2}};
  check_refusal(
      "max_events", [&] { stream.push(packet_at({501, 502, 503}, {499, 510})); },
      errc::out_of_memory);
  check_refusal("ask ready",
                [&] { stream.windows.write_next(view<host_memory>{stream.shape, nullptr}); });
  const packet empty = packet_at({}, {0, 300});
  stream.windows.push(empty.view(), empty.span);
  check_refusal("call write_next", [&] { stream.push(packet_at({}, {300, 400})); });
  check_refusal("lasts over", [] { packet_at({}, {0, std::int64_t{1} << 31}); });
  check_refusal("outside its packet", [] { packet_at({5}, {6, 7}); });
}
