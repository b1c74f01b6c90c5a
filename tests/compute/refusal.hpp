#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <ostream>
#include <string>

#include "sensing_ipc/error.hpp"

namespace sensing_ipc::testing {

/// Checks that `call` throws `code`, with a message that has `cause` in it.
inline void check_refusal(const std::string& cause, const std::function<void()>& call,
                          errc code = errc::invalid_argument) {
  try {
    call();
    FAIL_CHECK("not refused: " << cause);
  } catch (const error& refusal) {
    const std::string message = refusal.what();
    INFO("wanted '" << cause << "' in: " << message);
    CHECK(refusal.code() == code);
    CHECK(message.find(cause) != std::string::npos);
  }
}

}  // namespace sensing_ipc::testing
