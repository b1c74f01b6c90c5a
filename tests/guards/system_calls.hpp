#pragma once

#include <functional>
#include <string_view>

namespace sensing_ipc::testing {

/// While it lives, `decide` runs before each system call of this program's own code, on any thread
/// and one at a time. It returns an errno for the call to fail with, or 0 to let it through.
class interception {
 public:
  explicit interception(std::function<int(std::string_view call)> decide);
  interception(const interception&) = delete;
  interception& operator=(const interception&) = delete;
  ~interception();
};

}  // namespace sensing_ipc::testing
