// Modules and launches. A launch takes its turn in the stream, and runs nothing.

#include "entry_points.hpp"

namespace stand_in {
namespace {

void module_load(CUmodule* out, const void* image) {
  const auto handle = state().next_handle++;
  state().modules[handle] = static_cast<const char*>(image);
  *out = as_pointer<CUmodule>(handle);
}

void module_unload(CUmodule handle) {
  require(state().modules.erase(as_number(handle)) == 1, CUDA_ERROR_INVALID_HANDLE);
}

void module_function(CUfunction* out, CUmodule handle, const char* name) {
  const std::string& ptx = look_up(state().modules, as_number(handle), CUDA_ERROR_INVALID_HANDLE);
  require(ptx.find(".entry " + std::string{name} + "(") != std::string::npos, CUDA_ERROR_NOT_FOUND);
  *out = as_pointer<CUfunction>(as_number(handle));
}

void launch(CUfunction function, unsigned /*grid_x*/, unsigned /*grid_y*/, unsigned /*grid_z*/,
            unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
            unsigned /*shared_bytes*/, CUstream on, void** /*arguments*/, void** /*extra*/) {
  look_up(state().modules, as_number(function), CUDA_ERROR_INVALID_HANDLE);
  enqueue(queue_of(on), {});
}

}  // namespace

std::vector<entry_point> module_entry_points() {
  return {
      offer<"cuModuleLoadData", needs::context, module_load>(2000),
      offer<"cuModuleUnload", needs::context, module_unload>(2000),
      offer<"cuModuleGetFunction", needs::health, module_function>(2000),
      offer<"cuLaunchKernel", needs::context, launch>(4000),
  };
}

}  // namespace stand_in
