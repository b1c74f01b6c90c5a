#pragma once

#include <cstddef>

namespace sensing_ipc::python {

/// Turns a write to a host frame, which would be a segmentation fault, into a private copy of the
/// frame at the same address. PyTorch ignores read-only flags, so one `tensor.sub_()` comes here.
/// Until a write happens it costs no system call. Other faults go to the handler that came before.
class write_guard {
 public:
  /// `data` starts a page of a shared mapping, and no other frame shares its pages.
  write_guard(const std::byte* data, std::size_t bytes);
  write_guard(const write_guard&) = delete;
  write_guard& operator=(const write_guard&) = delete;

  /// Puts the shared pages back.
  ~write_guard();

  /// Whether a frame has been written since the last call.
  static bool take_news();

  struct range;

 private:
  range* range_;
};

}  // namespace sensing_ipc::python
