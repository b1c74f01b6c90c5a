#include "interpreter.hpp"

#include <atomic>
#include <cmath>

namespace sensing_ipc::python {
namespace {

// References that were dropped without the GIL. Taking it there could deadlock, or come after
// shutdown. The list has no lock, which a fork could leave held.
struct orphan {
  PyObject* object;
  orphan* next;
};
std::atomic<orphan*> orphans{nullptr};

void drop_reference(PyObject* object) {
  if (holds_gil()) return park_at_shutdown([&] { Py_DECREF(object); });
  auto* added = new orphan{object, orphans.load()};
  while (!orphans.compare_exchange_weak(added->next, added)) {
  }
}

}  // namespace

void drop_orphans() {
  for (orphan* each = orphans.exchange(nullptr); each != nullptr;) {
    Py_DECREF(each->object);
    delete std::exchange(each, each->next);
  }
}

shared_object share(nb::handle object) {
  drop_orphans();
  return {object.inc_ref().ptr(), drop_reference};
}

void raise_later(nb::python_error& interruption) {
  const auto raise = [](void* kept) {
    const std::unique_ptr<nb::python_error> owned{static_cast<nb::python_error*>(kept)};
    owned->restore();
    return -1;
  };
  Py_AddPendingCall(raise, new nb::python_error{std::move(interruption)});
}

std::chrono::nanoseconds to_duration(seconds time) {
  constexpr double century = 3.2e9;
  if (!time || *time > century) return std::chrono::nanoseconds::max();
  if (std::isnan(*time)) refuse("a time in seconds cannot be NaN");
  return std::chrono::nanoseconds{std::llround(std::max(*time, 0.0) * 1e9)};
}

}  // namespace sensing_ipc::python
