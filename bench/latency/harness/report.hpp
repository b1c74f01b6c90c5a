#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/trial.hpp"

namespace bench {

/// What a row's trials came to. Times are in microseconds.
struct result {
  void add(const row& task, const record& trial);

  std::vector<double> latencies;
  std::vector<double> loan_times;
  std::vector<double> publish_times;
  std::map<std::string, std::vector<double>> figures;  ///< One of each for each round.
  std::vector<double> round_medians;
  std::uint64_t verified = 0;
  std::uint64_t dropped = 0;
  std::string skipped;  ///< Why it did not run.
  std::string failed;   ///< Why it did not finish.
};

/// Prints the table's next part: the rows from `first` up to `end`, which share an input.
void print_input(const std::vector<row>& rows, const std::vector<result>& results,
                 std::size_t first, std::size_t end);

/// The same and more, as docs/performance.md describes it.
std::string to_json(const std::vector<row>& rows, const std::vector<result>& results);

}  // namespace bench
