#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "harness/workload.hpp"

namespace bench {

inline constexpr std::size_t max_roles = 16;
inline constexpr std::uint64_t max_frames = 200'000;

/// CLOCK_MONOTONIC, which all processes share, in nanoseconds.
inline std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

/// For set-up, where nothing is timed.
template <class Condition>
void wait_until(Condition holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::microseconds{200});
}

/// Shared bytes for a contender's own use. They start as zeros.
struct alignas(4096) mailbox {
  template <class T>
  T& as() {
    static_assert(sizeof(T) <= sizeof(bytes));
    return *reinterpret_cast<T*>(bytes.data());
  }

  std::array<std::byte, 4096> bytes;
};

/// What one process of a trial measured.
struct logbook {
  struct figure {
    std::array<char, 32> name;
    double value;
  };

  /// Adds a figure to the row.
  void note(std::string_view name, double value) {
    figure& next = figures.at(figure_count++);
    name.copy(next.name.data(), next.name.size() - 1);
    next.value = value;
  }

  alignas(128) std::atomic<std::uint64_t> done;  ///< The last frame that it has finished with.
  alignas(128) std::uint64_t verified;
  double cpu_share;  ///< Of one core, all threads together.
  std::array<char, 512> failure;
  std::size_t figure_count;
  std::array<figure, 4> figures;
  std::array<std::int64_t, max_frames + 1> arrived;  ///< By frame number; 0 if it was not timed.
};

/// The memory that a trial's processes share. It starts as zeros.
struct record {
  std::array<mailbox, 2> mailboxes;
  alignas(128) std::atomic<std::uint32_t> offered;  ///< Senders that exist.
  std::atomic<std::uint32_t> attached;              ///< Receivers that do.
  std::atomic<std::uint32_t> finished;              ///< Receivers that have had the last frame.
  std::atomic<std::uint64_t> last;                  ///< Set before that frame is sent.
  alignas(128) std::array<std::int64_t, max_frames + 1> started;
  std::array<std::int32_t, max_frames + 1> loan_time;
  std::array<std::int32_t, max_frames + 1> publish_time;
  std::array<logbook, max_roles> logs;  ///< The producer's, then the consumers', then any others'.
};

/// One process's view of one run of one row.
struct trial {
  const workload& load;
  record& shared;
  std::size_t role = 0;
  std::string directory;  ///< Empty at the start, for sockets.
  nanoseconds duration{};
  std::uint64_t warm_up = 0;  ///< Frames that are verified but not timed.
  std::uint32_t round = 0;

  [[nodiscard]] logbook& log() const { return shared.logs[role]; }

  /// Keeps the calling thread on the `index`th core of those that the benchmark may use.
  static void pin(std::size_t index);
  static void unpin();
};

using role = std::function<void(const trial&)>;

/// One line of the table.
struct row {
  std::string topic;  ///< The case.
  std::string input;
  std::string contender;
  std::string options;
  workload load;
  std::vector<role> roles;  ///< A process each.
  std::size_t cores = 1;    ///< That it needs to itself.
  double length = 1;        ///< Of a trial, as a multiple of `--seconds`.
};

}  // namespace bench
