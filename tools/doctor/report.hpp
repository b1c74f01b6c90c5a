#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>

#include "support/program.hpp"
#include "support/standard_io.hpp"

namespace sensing_ipc::tools {

/// Tries capabilities, and prints a line for each. The name comes first, so that a trial that hangs
/// or crashes is known. A trial returns what is worth telling, or throws.
class doctor_report {
 public:
  /// Streams do not work without it.
  template <class Trial>
  bool need(std::string_view name, Trial trial) {
    const bool works = attempt(name, trial, "FAILED", "");
    failed_ = failed_ || !works;
    return works;
  }

  /// Streams work without it, as `otherwise` says.
  template <class Trial>
  bool want(std::string_view name, std::string_view otherwise, Trial trial) {
    return attempt(name, trial, "missing", otherwise);
  }

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  template <class Trial>
  static bool attempt(std::string_view name, Trial trial, const char* verdict,
                      std::string_view advice) {
    write_output(fmt::format("{:.<48} ", fmt::format("{} ", name)));
    try {
      const std::string detail = printable(trial());
      write_output(detail.empty() ? "ok\n" : "ok: " + detail + "\n");
      return true;
    } catch (const std::exception& failure) {
      write_output(fmt::format("{}: {}{}{}\n", verdict, printable(failure.what()),
                               advice.empty() ? "" : ". ", advice));
      return false;
    }
  }

  bool failed_ = false;
};

}  // namespace sensing_ipc::tools
