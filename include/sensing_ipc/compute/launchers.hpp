#pragma once

#include "sensing_ipc/error.hpp"
#include "sensing_ipc/view.hpp"

namespace sensing_ipc::detail {

struct conversion_plan;

/// How a .cpp file reaches the kernels, which only nvcc can compile.
struct launchers {
  void (*convert)(const conversion_plan&, cuda_stream);
};

/// Defined by kernels.cuh. Weak, so that a program without kernels links, and runs on the CPU.
[[gnu::weak]] const launchers& linked_launchers();

/// Throws `cuda_unavailable` if the program has no kernels.
inline const launchers& gpu() {
  if (&linked_launchers == nullptr) {
    throw error{errc::cuda_unavailable,
                "this program has no kernels for CUDA memory. Link sensing_ipc::kernels, or a .cu "
                "file that includes <sensing_ipc/compute/kernels.cuh>"};
  }
  return linked_launchers();
}

}  // namespace sensing_ipc::detail
