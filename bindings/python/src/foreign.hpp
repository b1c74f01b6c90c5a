#pragma once

#include <memory>

#include "gpu.hpp"
#include "strided.hpp"

namespace sensing_ipc::python {

/// Another library's array, on loan for as long as `owner` lives. Destroying it needs the GIL.
struct foreign_array {
  strided extent;
  int gpu = -1;  ///< -1 in host memory.
  bool writable = false;
  bool raw = false;  ///< Bytes with no type of their own.
  std::shared_ptr<void> owner{};
};

/// By the buffer protocol, DLPack, `__cuda_array_interface__` or `__array__`. The producer puts
/// `stream` behind its own work.
foreign_array borrow(nb::handle object, const stream_choice& stream);

}  // namespace sensing_ipc::python
