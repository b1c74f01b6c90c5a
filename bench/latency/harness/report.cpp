#include "harness/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace bench {
namespace {

using json = nlohmann::ordered_json;

std::vector<double> sorted(std::vector<double> values) {
  std::ranges::sort(values);
  return values;
}

// By nearest rank.
double percentile(const std::vector<double>& ascending, double percent) {
  const double rank = std::ceil(percent / 100 * static_cast<double>(ascending.size()));
  return ascending.at(std::max<std::size_t>(static_cast<std::size_t>(rank), 1) - 1);
}

double median(const std::vector<double>& values) { return percentile(sorted(values), 50); }

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

json describe(const row& task, const result& got) {
  json out{{"case", task.topic},
           {"input", task.input},
           {"contender", task.contender},
           {"options", task.options}};
  if (!got.skipped.empty()) out["skipped"] = got.skipped;
  if (!got.failed.empty()) out["failed"] = got.failed;
  if (!got.failed.empty() || got.latencies.empty()) return out;
  const std::vector<double> latencies = sorted(got.latencies);
  out["p50_us"] = percentile(latencies, 50);
  out["p99_us"] = percentile(latencies, 99);
  out["max_us"] = latencies.back();
  out["round_p50_us"] = got.round_medians;
  for (int percent = 0; percent <= 100; ++percent) {
    out["percentiles_us"].push_back(percentile(latencies, percent));
  }
  if (!got.publish_times.empty()) {
    out["loan_us"] = median(got.loan_times);
    out["publish_us"] = median(got.publish_times);
  }
  out["timed"] = latencies.size();
  out["verified"] = got.verified;
  out["dropped"] = got.dropped;
  for (const auto& [name, values] : got.figures) out[name] = median(values);
  return out;
}

// Three significant digits, or all those before the point.
std::string brief(double value) {
  return fmt::format("{:.{}f}", value, (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0));
}

constexpr std::string_view columns =
    "{:<56} {:>7} {:>13} {:>7} {:>7} {:>6} {:>7} {:>6} {:>6} {:>8} {:>7}{}\n";

void print_row(const json& line, const result& got) {
  const auto who = fmt::format("  {} ({})", line["contender"].get<std::string>(),
                               line["options"].get<std::string>());
  if (!line.contains("p50_us")) {
    return fmt::print("{:<56} {}: {}\n", who, got.failed.empty() ? "skipped" : "FAILED",
                      got.failed + got.skipped);
  }
  const auto cell = [&](const std::string& key) {
    return line.contains(key) ? brief(line[key].get<double>()) : "-";
  };
  std::string others;
  for (const auto& [name, values] : got.figures) {
    if (!name.ends_with("_cpu_percent")) others += fmt::format("  {}={}", name, cell(name));
  }
  const auto [least, most] = std::ranges::minmax(got.round_medians);
  fmt::print(columns, who, cell("p50_us"), brief(least) + "-" + brief(most), cell("p99_us"),
             cell("max_us"), cell("loan_us"), cell("publish_us"), cell("publisher_cpu_percent"),
             cell("subscriber_cpu_percent"), got.verified, got.dropped, others);
}

}  // namespace

void result::add(const row& task, const record& trial) {
  const std::uint64_t last = trial.last;
  std::vector<double> round;
  double consumer_cpu = 0;
  for (std::size_t role = 1; role <= task.load.consumers; ++role) {
    const logbook& log = trial.logs[role];
    std::uint64_t first_timed = 0;
    std::uint64_t last_timed = 0;
    for (std::uint64_t number = 1; number <= last; ++number) {
      if (log.arrived[number] == 0) continue;
      round.push_back(microseconds(log.arrived[number] - trial.started[number]));
      if (first_timed == 0) first_timed = number;
      last_timed = number;
    }
    if (task.load.pace == pace::flat_out && last_timed > first_timed) {
      figures["frames_per_second"].push_back(
          1e6 * static_cast<double>(last_timed - first_timed) /
          microseconds(log.arrived[last_timed] - log.arrived[first_timed]));
    }
    verified += log.verified;
    dropped += last - log.verified;
    consumer_cpu += log.cpu_share;
  }
  for (std::uint64_t number = 1; number <= last; ++number) {
    if (trial.publish_time[number] == 0) continue;
    loan_times.push_back(microseconds(trial.loan_time[number]));
    publish_times.push_back(microseconds(trial.publish_time[number]));
  }
  figures["publisher_cpu_percent"].push_back(100 * trial.logs[0].cpu_share);
  figures["subscriber_cpu_percent"].push_back(100 * consumer_cpu / task.load.consumers);
  for (std::size_t role = 0; role < task.roles.size(); ++role) {
    const logbook& log = trial.logs[role];
    for (std::size_t i = 0; i < log.figure_count; ++i) {
      figures[log.figures[i].name.data()].push_back(log.figures[i].value);
    }
  }
  round_medians.push_back(median(round));
  latencies.insert(latencies.end(), round.begin(), round.end());
}

void print_input(const std::vector<row>& rows, const std::vector<result>& results,
                 std::size_t first, std::size_t end) {
  if (first == 0) {
    fmt::print("Times in µs. Spread: the lowest and highest p50 of a round. CPU: % of a core.\n");
  }
  if (first == 0 || rows[first].topic != rows[first - 1].topic) {
    fmt::print("\n");
    fmt::print(columns, "== " + rows[first].topic, "p50", "spread", "p99", "max", "loan", "publish",
               "pub %", "sub %", "verified", "dropped", "");
  }
  fmt::print("{}\n", rows[first].input);
  for (std::size_t i = first; i < end; ++i) print_row(describe(rows[i], results[i]), results[i]);
  std::fflush(stdout);
}

std::string to_json(const std::vector<row>& rows, const std::vector<result>& results) {
  json lines = json::array();
  for (std::size_t i = 0; i < rows.size(); ++i) lines.push_back(describe(rows[i], results[i]));
  return json{{"rows", lines}}.dump();
}

}  // namespace bench
