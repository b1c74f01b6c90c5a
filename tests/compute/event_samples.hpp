#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "sensing_ipc/compute/event_windows.hpp"
#include "sensing_ipc/compute/stacked_histogram.hpp"

namespace sensing_ipc::testing {

struct recording {
  std::vector<std::int64_t> t;
  std::vector<std::int32_t> x;
  std::vector<std::int16_t> y;
  std::vector<std::int8_t> p;

  void add(std::int64_t time, std::int64_t column, std::int64_t row, std::int64_t polarity) {
    t.push_back(time);
    x.push_back(static_cast<std::int32_t>(column));
    y.push_back(static_cast<std::int16_t>(row));
    p.push_back(static_cast<std::int8_t>(polarity));
  }

  [[nodiscard]] event_columns columns() const { return {t, x, y, p}; }

  [[nodiscard]] event_columns part(std::size_t first, std::size_t count) const {
    return {{t.data() + first, count},
            {x.data() + first, count},
            {y.data() + first, count},
            {p.data() + first, count}};
  }
};

inline constexpr histogram_options reference_options{.width = 304, .height = 240};

inline std::vector<std::int64_t> reference_ends() {
  std::vector<std::int64_t> ends;
  for (std::int64_t end = 50'000; end <= 550'000; end += 50'000) ends.push_back(end);
  return ends;
}

/// The events for which evlib's output is known.
inline recording reference_recording() {
  std::uint64_t state = 1;
  const auto draw = [&](std::int64_t end) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    return static_cast<std::int64_t>(state >> 33U) % end;
  };
  recording events;
  for (std::int64_t i = 0, t = 0; i < 200'000; ++i) {
    t += draw(5) + (i == 100'000 ? 120'000 : 0);
    const std::int64_t x = draw(308);
    const std::int64_t y = draw(244);
    events.add(t, i % 8 == 0 ? 101 : x, i % 8 == 0 ? 51 : y, draw(2));
  }
  return events;
}

/// Odd sensors, hot pixels, events off every side, equal times, and windows in any order.
struct random_events {
  explicit random_events(std::mt19937& random) {
    const auto below = [&](std::uint32_t end) { return static_cast<std::int32_t>(random() % end); };
    const auto from_1_to = [&](std::uint32_t end) {
      return static_cast<std::uint32_t>(1 + below(end));
    };
    options = {.width = 4 + from_1_to(40),
               .height = 4 + from_1_to(20),
               .window_us = from_1_to(3000),
               .bins = from_1_to(30),
               .cutoff = below(2) == 0 ? 255 : from_1_to(20),
               .downsample = from_1_to(4)};
    const std::int64_t start = (below(3) - 1) * ((std::int64_t{1} << 40) - 1000);
    std::int64_t t = start;
    for (int left = below(8) == 0 ? below(3) : below(6000); left > 0; --left) {
      t += below(1000) == 0 ? 2000 : below(3);
      const bool hot = below(2) == 0;
      events.add(t, hot ? 1 : below(50) - 2, hot ? 1 : below(30) - 2, below(3) - 1);
    }
    for (int left = 1 + below(5); left > 0; --left) ends.push_back(start + below(9000));
  }

  histogram_options options;
  recording events;
  std::vector<std::int64_t> ends;
};

/// The definition, word for word.
inline std::vector<std::uint8_t> defined_histogram(const recording& events,
                                                   const std::vector<std::int64_t>& ends,
                                                   const histogram_options& options) {
  const auto outputs_of = [&](std::uint32_t n) {
    const std::uint32_t kept = n / options.downsample;
    std::vector<int> outputs(n, -1);
    for (std::uint32_t d = 0; d < kept; ++d) {
      outputs.at(static_cast<std::size_t>((d + 0.5) * (1.0 * n / kept))) = static_cast<int>(d);
    }
    return outputs;
  };
  const std::vector<int> columns = outputs_of(options.width);
  const std::vector<int> rows = outputs_of(options.height);
  const layout shape = histogram_layout(options);
  std::vector<std::uint8_t> cells(ends.size() * shape.size_bytes());
  for (std::size_t w = 0; w < ends.size(); ++w) {
    const auto first = std::ranges::lower_bound(events.t, ends[w] - options.window_us);
    const auto last = std::ranges::upper_bound(events.t, ends[w]);
    for (auto event = first; event < last; ++event) {
      const auto i = static_cast<std::size_t>(event - events.t.begin());
      const auto x = static_cast<std::size_t>(events.x[i]);
      const auto y = static_cast<std::size_t>(events.y[i]);
      if (x >= options.width || y >= options.height || columns[x] < 0 || rows[y] < 0) continue;
      const auto duration = static_cast<double>(std::max<std::int64_t>(last[-1] - *first, 1));
      const double position = static_cast<double>(*event - *first) / duration * options.bins;
      const std::size_t channel = std::min(options.bins - 1, static_cast<std::uint32_t>(position)) +
                                  (events.p[i] == 1 ? options.bins : 0);
      std::uint8_t& cell =
          cells[(w * shape.size_bytes()) +
                (((channel * shape.shape[1]) + rows[y]) * shape.shape[2]) + columns[x]];
      if (cell < options.cutoff) ++cell;
    }
  }
  return cells;
}

/// A packet of host memory.
struct packet {
  packet(const event_columns& from, event_packet_info covered)
      : events(from.t.size + 1), span{covered} {
    pack_events(from, span, {event_packet_layout(events.size()), events.data()});
  }

  [[nodiscard]] const_view<any_memory> view(memory_kind memory, const void* data) const {
    return const_view<any_memory>{memory, event_packet_layout(events.size()), data}.first_rows(
        events.size() - 1);
  }

  [[nodiscard]] const_view<any_memory> view() const {
    return view(memory_kind::host, events.data());
  }

  std::vector<packed_event> events;
  event_packet_info span;
};

/// Cuts a recording anywhere, even between events of one time, and ends with an empty packet.
inline std::vector<packet> packets_of(const recording& events, event_packet_info all,
                                      std::mt19937& random) {
  std::vector<packet> packets;
  for (std::size_t first = 0; first < events.t.size();) {
    const std::size_t count = std::min<std::size_t>(1 + (random() % 2000), events.t.size() - first);
    const std::int64_t start = first == 0 ? all.start_us : events.t[first];
    packets.emplace_back(events.part(first, count),
                         event_packet_info{start, events.t[first + count - 1]});
    first += count;
  }
  const std::int64_t start = events.t.empty() ? all.start_us : events.t.back();
  packets.emplace_back(event_columns{}, event_packet_info{start, std::max(start, all.end_us)});
  return packets;
}

}  // namespace sensing_ipc::testing
