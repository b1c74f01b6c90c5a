// Takes the place of gpu.cu where there is no nvcc.

#include "pattern/pattern.hpp"

namespace sensing_ipc::pattern {

void draw(const view<cuda_memory>& /*image*/, picture /*wanted*/, int gpu, cuda_stream /*stream*/) {
  throw error{errc::cuda_unavailable, *kernel_problem(gpu)};
}

std::optional<std::string> kernel_problem(int /*gpu*/) {
  return "this program was built without nvcc";
}

}  // namespace sensing_ipc::pattern
