#pragma once

#include <optional>
#include <system_error>

#include "sensing_ipc/subscriber.hpp"

extern "C" {

/// Makes `reader` if it is empty, and receives a frame with it.
[[gnu::visibility("default")]] void receive_in_plugin(
    std::optional<sensing_ipc::subscriber<sensing_ipc::any_memory>>& reader,
    sensing_ipc::frame<sensing_ipc::any_memory>& received);

[[gnu::visibility("default")]] const std::error_category* category_in_plugin();
}
