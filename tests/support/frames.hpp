#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "sensing_ipc/sensing_ipc.hpp"
#include "support/sandbox.hpp"

// One suite serves both backends: a test program uses CUDA memory when CTest gives it a driver.
namespace sensing_ipc::testing {

using any_publisher = publisher<any_memory>;
using any_subscriber = subscriber<any_memory>;
using any_loan = loan<any_memory>;
using any_frame = frame<any_memory>;
using bytes = std::vector<std::byte>;

inline bool on_host() { return test_driver() == "none"; }
inline memory_kind tested_memory() { return on_host() ? memory_kind::host : memory_kind::cuda; }

inline layout small_image() { return image(pixel_format::rgba8, 64, 48); }

/// `options`, in the tested memory unless they name one, and allowing `lossless`.
inline publisher_options tested(publisher_options options = {}) {
  options.memory = options.memory.value_or(tested_memory());
  options.allow_lossless = true;
  return options;
}

/// Sets every byte of `target` to `value`, on `stream` in CUDA memory.
inline void fill(const view<any_memory>& target, std::uint64_t value,
                 [[maybe_unused]] cuda_stream stream = nullptr) {
  const auto byte = static_cast<unsigned char>(value);
  if (target.memory() == memory_kind::host) std::memset(target.data(), byte, target.size());
#if SENSING_IPC_HAS_CUDA
  if (target.memory() == memory_kind::host) return;
  const detail::cuda_device device{0};
  const detail::context_scope scope{device};
  const detail::cuda_driver::entry<PFN_cuMemsetD8Async_v3020> set =
      device.api().find("cuMemsetD8Async", 3020);
  set(detail::device_address(target.data()), byte, target.size(), stream);
#endif
}

/// The bytes that `source` spans, padding included.
inline bytes read(const const_view<any_memory>& source) {
  if (source.memory() == memory_kind::host) return {source.data(), source.data() + source.size()};
  bytes result(source.size());
#if SENSING_IPC_HAS_CUDA
  const detail::cuda_device device{0};
  const detail::context_scope scope{device};
  if (!result.empty()) {
    device.api().download(result.data(), detail::device_address(source.data()), result.size(),
                          nullptr);
  }
  device.api().stream_synchronize(nullptr);
#endif
  return result;
}

inline bool all_are(const bytes& content, std::uint64_t value) {
  return content == bytes(content.size(), static_cast<std::byte>(value));
}

/// Whether every byte is the low byte of the frame's sequence, as `publish_numbered` makes it.
inline bool intact(const any_frame& received) {
  return all_are(read(received.view(nullptr)), received.sequence());
}

/// Waits for all GPU work on the default stream.
inline void finish_gpu_work() {
#if SENSING_IPC_HAS_CUDA
  if (on_host()) return;
  const detail::cuda_device device{0};
  const detail::context_scope scope{device};
  device.api().stream_synchronize(nullptr);
#endif
}

/// Publishes `count` frames, each filled with its sequence. They are complete when it returns.
inline void publish_numbered(any_publisher& to, std::uint64_t count = 1) {
  for (std::uint64_t next = to.statistics().published + 1; count > 0; --count) {
    any_loan slot = to.loan(patience);
    fill(slot.view(nullptr), next++);
    to.publish(std::move(slot));
  }
  if (to.memory() == memory_kind::cuda) finish_gpu_work();
}

/// Receives the next frame, checks its pixels, and returns its sequence.
inline std::uint64_t next_sequence(any_subscriber& from) {
  const any_frame received = from.receive(patience);
  ensure(intact(received));
  return received.sequence();
}

}  // namespace sensing_ipc::testing
