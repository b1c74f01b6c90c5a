#pragma once

#include <cuda_runtime_api.h>
#include <doctest/doctest.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace sensing_ipc::testing {

/// A copy of a vector on the GPU.
template <class T>
class device_array {
 public:
  explicit device_array(const std::vector<T>& host) : count_{host.size()} {
    void* memory = nullptr;
    REQUIRE(cudaMalloc(&memory, count_ * sizeof(T)) == cudaSuccess);
    memory_.reset(memory);
    REQUIRE(cudaMemcpy(memory, host.data(), count_ * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
  }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }

  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> host(count_);
    REQUIRE(cudaMemcpy(host.data(), data(), count_ * sizeof(T), cudaMemcpyDefault) == cudaSuccess);
    return host;
  }

 private:
  std::size_t count_;
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
};

}  // namespace sensing_ipc::testing
