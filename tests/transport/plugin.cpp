// A shared library with its own copy of all that is static in the headers.

#include "plugin.hpp"

void receive_in_plugin(std::optional<sensing_ipc::subscriber<sensing_ipc::any_memory>>& reader,
                       sensing_ipc::frame<sensing_ipc::any_memory>& received) {
  if (!reader) reader.emplace("front", sensing_ipc::subscriber_options{.reconnect = false});
  received = reader->receive(std::chrono::seconds{30});
}

const std::error_category* category_in_plugin() { return &sensing_ipc::error_category(); }
