#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "sensing_ipc/cuda/empty_kernel.hpp"
#include "sensing_ipc/cuda/vmm.hpp"
#include "sensing_ipc/memory/backend.hpp"
#include "sensing_ipc/memory/cuda_fences.hpp"

namespace sensing_ipc::detail {

/// Frames in CUDA VMM allocations. Destroying it waits for the GPU: `discard` it.
class cuda_backend : public publishing_backend {
 public:
  /// `fence_pages` holds every word that will be signalled.
  cuda_backend(const cuda_device& device, std::shared_ptr<const mapping> fence_pages)
      : publishing_backend{{memory_kind::cuda, device.ordinal(), device.uuid()}},
        device_{device},
        fences_{std::make_shared<cuda_fences>(device, std::move(fence_pages))} {}

  std::pair<region, descriptor> allocate(std::size_t bytes) override {
    vmm_allocation made = vmm_allocation::create(device_, bytes);
    descriptor file = made.export_descriptor();
    return {region::of(std::move(made)), std::move(file)};
  }

  region import(const descriptor& file, std::size_t bytes) override {
    return region::of(vmm_allocation::import(device_, file, bytes));
  }

  void copy(const source_plane& from, memory_kind from_memory, const target_plane& to,
            cuda_stream stream) override {
    const context_scope scope{device_};
    const bool from_host = from_memory == memory_kind::host;
    if (from.rows == 1 && from_host) {
      return api().upload(device_address(to.data), from.data, from.row_bytes, stream);
    }
    if (from.rows == 1) {
      return api().copy_on_device(device_address(to.data), device_address(from.data),
                                  from.row_bytes, stream);
    }
    CUDA_MEMCPY2D rows{};
    rows.srcMemoryType = from_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    rows.srcHost = from.data;
    rows.srcDevice = device_address(from.data);
    rows.srcPitch = from.pitch;
    rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    rows.dstDevice = device_address(to.data);
    rows.dstPitch = to.pitch;
    rows.WidthInBytes = from.row_bytes;
    rows.Height = from.rows;
    api().copy_2d(&rows, stream);
  }

  std::function<void()> prepare_priming() override {
    return [&kernel = priming_kernel_.emplace(device_)] { kernel.launch(); };
  }

  void signal(const gpu_order& after, fence_word& word, std::uint32_t value) noexcept override {
    fences_->signal(after, word, value);
  }

  void check() override { fences_->check(); }
  bool alive() noexcept override { return fences_->alive(); }

 protected:
  [[nodiscard]] const cuda_device& device() const { return device_; }
  [[nodiscard]] const cuda_driver& api() const { return device_.api(); }

 private:
  cuda_device device_;
  std::shared_ptr<cuda_fences> fences_;
  std::optional<empty_kernel> priming_kernel_;
};

}  // namespace sensing_ipc::detail
