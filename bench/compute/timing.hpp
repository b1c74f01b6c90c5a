#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <vector>

namespace bench {

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Work>
double microseconds(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}
      .count();
}

/// The median µs of each of two rivals. They take turns, so that both meet the same disturbances.
template <class First, class Second>
std::array<double, 2> race(int rounds, First first, Second second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    firsts.push_back(microseconds(first));
    seconds.push_back(microseconds(second));
  }
  return {median(firsts), median(seconds)};
}

}  // namespace bench
