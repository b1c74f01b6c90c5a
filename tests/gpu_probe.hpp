#pragma once

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace sensing_ipc::testing {

/// The exit code that CTest reports as a skip.
inline constexpr int skipped = 77;

/// What main() calls first, if it is set.
inline void (*before_tests)() = nullptr;

/// The driver that CTest runs this test on: "gpu", "stand_in" or "none".
inline std::string_view test_driver() {
  const char* name = std::getenv("SENSING_IPC_TEST_DRIVER");
  return name != nullptr ? name : "none";
}

/// Prints why when it is true. It asks in a child, so that the test can still fork and use CUDA,
/// and without the library, so that no fault of ours can turn a test into a skip.
inline bool gpu_wanted_but_missing() {
  if (test_driver() != "gpu") return false;
  const pid_t child = ::fork();
  if (child == 0) {
    void* driver = ::dlopen("libcuda.so.1", RTLD_NOW);
    void* init = driver != nullptr ? ::dlsym(driver, "cuInit") : nullptr;
    ::_exit(init != nullptr && reinterpret_cast<int (*)(unsigned)>(init)(0) == 0 ? 0 : skipped);
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0 || WEXITSTATUS(status) != skipped) return false;
  std::puts("skipped: this machine has no working CUDA driver and GPU");
  return true;
}

}  // namespace sensing_ipc::testing
