#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "pattern/pattern.hpp"
#include "sensing_ipc/publisher.hpp"
#include "support/gpu_staging.hpp"

namespace sensing_ipc::tools {

/// Lets the CPU fill a publisher's frames: in the slot itself, or in one of two pinned buffers, so
/// that it fills the next while the last is uploaded. The publisher must outlive it.
class frame_writer {
 public:
  explicit frame_writer(publisher<any_memory>& target) : target_{target} {}
  frame_writer(const frame_writer&) = delete;
  frame_writer& operator=(const frame_writer&) = delete;

  /// Publishes what `fill` writes into a host view, unless it returns false. Returns the same.
  template <class Fill>
  bool write(loan<any_memory> slot, Fill fill, const frame_info& info = {}) {
    if (target_.memory() == memory_kind::host) {
      if (!fill(view<host_memory>{slot.view()})) return false;
      target_.publish(std::move(slot), info);
      return true;
    }
    lane& own = lanes_[turn_++ % lanes_.size()];
    if (!own.staging) own.staging.emplace(target_.gpu());
    if (own.upload) own.upload->wait();
    const view<host_memory> buffer{slot.layout(), own.staging->buffer(slot.layout().size_bytes())};
    if (!fill(buffer)) return false;
    own.upload = target_.publish_copy(std::move(slot), buffer, own.staging->stream(), info);
    return true;
  }

 private:
  struct lane {
    std::optional<gpu_staging> staging;
    std::optional<copy_ticket> upload;
  };

  publisher<any_memory>& target_;
  std::array<lane, 2> lanes_;
  std::size_t turn_ = 0;
};

/// Publishes the test pattern in the best way that the memory, the build and the driver allow.
class pattern_writer {
 public:
  explicit pattern_writer(publisher<any_memory>& target) : target_{target}, on_cpu_{target} {
    if (target.memory() == memory_kind::host) return;
    kernel_problem_ = pattern::kernel_problem(target.gpu());
    if (!kernel_problem_) on_gpu_.emplace(target.gpu());
  }

  /// As in "drawn by a kernel".
  [[nodiscard]] std::string method() const {
    if (!kernel_problem_) return on_gpu_ ? "drawn by a kernel" : "drawn by the CPU";
    return "drawn by the CPU and uploaded, as kernels cannot run (" + *kernel_problem_ + ")";
  }

  void write(loan<any_memory> slot, pattern::picture wanted, const frame_info& info = {}) {
    if (on_gpu_) {
      cuda_stream stream = on_gpu_->stream();
      pattern::draw(view<cuda_memory>{slot.view(stream)}, wanted, target_.gpu(), stream);
      target_.publish(std::move(slot), info);
      return;
    }
    const auto draw = [&](const view<host_memory>& image) {
      pattern::draw(image, wanted);
      return true;
    };
    on_cpu_.write(std::move(slot), draw, info);
  }

 private:
  publisher<any_memory>& target_;
  frame_writer on_cpu_;
  std::optional<gpu_staging> on_gpu_;
  std::optional<std::string> kernel_problem_;
};

}  // namespace sensing_ipc::tools
