#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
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

/// Leaves out the time that other processes had the core, which would count against longer work.
template <class Work>
double cpu_microseconds(Work&& work) {
  const std::clock_t start = std::clock();
  work();
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

/// The median µs of each of two rivals. They take turns, so that both meet the same disturbances.
template <class First, class Second>
std::array<double, 2> race(int rounds, First first, Second second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    firsts.push_back(cpu_microseconds(first));
    seconds.push_back(cpu_microseconds(second));
  }
  return {median(firsts), median(seconds)};
}

}  // namespace bench
