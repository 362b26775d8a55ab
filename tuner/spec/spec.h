// A tuner file, checked and typed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/space/space.h"
#include "search/strategy/strategy.h"
#include "tuner/trial/metric.h"

namespace partune::tuner {

struct Limits {
  std::int64_t task_limit = 100;
  double max_time_per_task_s = 1800;
  double first_trial_s = 1800;  // warmup_time
  std::optional<double> max_search_time_s;
  bool early_stop = true;
  bool hang_detection = true;
};

// How a candidate reaches the script.
struct RunCmd {};

struct Spec {
  std::filesystem::path path;  // as given
  std::string stem;            // the file's name up to its first dot
  std::string json;            // the whole file as strict JSON, for the record

  search::SpaceSpec space;
  search::ModelShape model;
  search::Hardware cluster;  // what the file says of the hardware; zero where it is silent
  search::Goal goal;
  search::SearchOptions search;
  Metric metric;
  Limits limits;
  RunCmd run_cmd;
  bool run_best = true;
  std::optional<std::filesystem::path> best_cfg_dir;
  std::optional<std::filesystem::path> resume_csv;

  // The keys that decide what a trial measures ("model_cfg.num_layers", "metric_cfg.name",
  // "run_cmd.mp_degree"), with their values as JSON. Old trials are stale if one changes.
  std::map<std::string, std::string> defining_keys;

  std::vector<std::string> warnings;  // for the caller to show
};

// Throws InputError.
Spec load_spec(const std::filesystem::path& path);

}  // namespace partune::tuner
