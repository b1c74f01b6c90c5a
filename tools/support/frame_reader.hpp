#pragma once

#include <optional>
#include <utility>

#include "sensing_ipc/frame.hpp"
#include "support/gpu_staging.hpp"

namespace sensing_ipc::tools {

/// Lets the CPU read frames that were received as published: in place, or by one download.
class frame_reader {
 public:
  /// What the frame's slot holds now. Good while the frame lives, until the next call.
  const_view<host_memory> read(const frame<any_memory>& received) {
    const const_view<host_memory> pixels = start(received);
    if (received.memory() == memory_kind::cuda) staging_->synchronize();
    return pixels;
  }

  /// Calls `use` with the pixels. A CUDA frame is let go as soon as its download is queued.
  template <class Use>
  auto consume(frame<any_memory> received, Use use) {
    const const_view<host_memory> pixels = start(received);
    if (received.memory() == memory_kind::cuda) {
      received.reset();
      staging_->synchronize();
    }
    return use(pixels);
  }

 private:
  const_view<host_memory> start(const frame<any_memory>& received) {
    if (received.memory() == memory_kind::host) return const_view<host_memory>{received.view()};
    if (gpu_ != received.gpu()) staging_.emplace(received.gpu());
    gpu_ = received.gpu();
    const const_view<any_memory> slot = received.view(staging_->stream());
    const layout& shape = slot.layout();
    const std::byte* copy =
        staging_->download(slot.data() - shape.planes[0].offset, shape.size_bytes());
    return const_view<host_memory>{shape, copy}.first_rows(slot.rows());
  }

  std::optional<gpu_staging> staging_;
  int gpu_ = -1;
};

}  // namespace sensing_ipc::tools
