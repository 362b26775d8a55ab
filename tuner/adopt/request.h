// What the user tells `partune tune` beside the command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace partune::tuner {

struct TuneRequest {
  std::string framework;  // empty: recognise it; "none": take the script as unknown
  std::string model;      // a config.json, its folder, or a cached model's name
  std::optional<std::int64_t> global_batch_size;
  std::optional<std::int64_t> seq_length;
  std::optional<std::int64_t> planned_steps;
  std::vector<std::string> current;  // NAME=VALUE, where the command does not show it

  std::vector<std::string> vary;  // NAME=A,B
  std::vector<std::string> vary_env;
  bool vary_only = false;  // leave the framework's own dimensions alone
  bool searches_nothing = false;

  std::string metric;
  std::string direction;  // "maximize", "minimize" or empty
  std::string step;       // metric_cfg.step
  std::vector<std::string> requirements;
  std::vector<std::string> allowed;
  bool probe_may_see = false;

  std::optional<std::int64_t> task_limit;
  std::string max_search_time;
  std::optional<double> max_gpu_hours;
  std::optional<double> gpu_hour_price;
  std::optional<std::int64_t> planned_runs;
};

}  // namespace partune::tuner
