#pragma once

#include <vector>

#include "harness/trial.hpp"

namespace bench {

/// Every row that this build can run. Within an input, default options come first.
std::vector<row> all_rows();

}  // namespace bench
