#include "module.hpp"

NB_MODULE(_core, module) {
  using namespace sensing_ipc::python;
  nb::set_leak_warnings(false);  // A daemon thread keeps its objects to the end, and that is fine.
  bind_errors(module);
  bind_layout(module);
  bind_array(module);
  bind_gpu(module);
  bind_publisher(module);
  bind_subscriber(module);
  bind_convert(module);
  bind_events(module);
  bind_context(module);
}
