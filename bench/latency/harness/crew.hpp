#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "harness/trial.hpp"

namespace bench {

/// The cores that the benchmark was started on.
const std::vector<int>& usable_cores();

/// The processes that run trials. They are forked as needed, from a parent that never starts a
/// thread or touches CUDA, and last until `dismiss`, as a CUDA context takes longer to make than a
/// trial to run.
class crew {
 public:
  crew(const std::vector<row>& rows, std::string directory, nanoseconds duration,
       std::uint64_t warm_up);
  crew(const crew&) = delete;
  crew& operator=(const crew&) = delete;
  ~crew();

  /// Runs one trial. The result lasts until the next. Throws what a process threw or died of.
  const record& run(std::size_t index, std::uint32_t round);

  void dismiss();

 private:
  struct orders;

  [[noreturn]] void serve(std::size_t role);
  void await(std::size_t roles);
  [[noreturn]] void abort(const std::string& why);

  const std::vector<row>& rows_;
  std::string directory_;
  nanoseconds duration_;
  std::uint64_t warm_up_;
  orders* orders_;
  record* record_;
  std::vector<pid_t> members_;
};

}  // namespace bench
