// A tuner file, checked and typed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/space/space.h"
#include "search/strategy/strategy.h"
#include "tuner/spec/metric.h"
#include "tuner/spec/preset.h"
#include "tuner/spec/run_cmd.h"

namespace partune::tuner {

// The values of search_algo.name that are more than a strategy.
inline constexpr std::string_view kDpEstimation = "dp_estimation";
inline constexpr std::string_view kBatchSearch = "gbs";

// What one step of the metric works through.
inline constexpr std::string_view kGlobalBatch = "global_batch";
inline constexpr std::string_view kMicroBatch = "micro_batch";

struct Limits {
  std::int64_t task_limit = 100;
  double max_time_per_task_s = 1800;
  double first_trial_s = 1800;  // warmup_time
  std::optional<double> max_search_time_s;
  std::optional<double> max_gpu_hours;
  std::optional<double> gpu_hour_price;
  bool early_stop = true;
  bool hang_detection = true;
  bool second_try = true;  // of a trial that hung or showed only its warm-up
  std::int64_t min_steps = 0;
  // The bounds of a longer look at a trial.
  std::int64_t long_trial_steps = 40;
  double long_trial_s = 600;

  // For a preset to give the script: enough for partune to be the one that ends the trial.
  std::int64_t steps_to_allow() const {
    return std::max(min_steps, long_trial_steps) * (early_stop ? 3 : 1);
  }
};

// search_algo's keys for dp_estimation.
struct DpEstimation {
  int estimated_num_gpus = 0;
  std::string step_time_label;  // empty: nothing is extrapolated
  std::vector<double> bandwidths_gb_per_s{100};
  std::int64_t model_size_b = 7;
  bool amp = false;
  bool need_unify = false;
};

// From Spec::json, if that has these keys.
std::optional<DpEstimation> dp_estimation_in(const std::string& spec_json);

// memory_estimation_tool.
struct MemoryEstimator {
  std::filesystem::path tool;
  double limit_mib = 0;
  std::vector<std::string> model_args;  // --hidden_size 4096 ..., as far as model_cfg gives them
};

// A log line in which the framework repeats one of its settings.
struct SettingEcho {
  std::string name;
  std::string regex;  // RE2, with one group around the value
  search::Expression expected;
};

// What the log should say of one candidate's settings.
std::vector<ExpectedSetting> expected_settings(const std::vector<SettingEcho>& echoes,
                                               const search::Config& config,
                                               const search::ModelShape& model);

struct Spec {
  std::filesystem::path path;  // as given
  std::string json;            // the whole file as strict JSON, for the record

  search::SpaceSpec space;
  search::ModelShape model;
  search::Hardware cluster;  // what the file says of the hardware; zero where it is silent
  search::Goal goal;
  search::SearchOptions search;
  Metric metric;
  bool has_probe = true;
  std::string needs_probe;  // why the logs could not rank this sweep, if they could not
  std::string
      step_unit;  // metric_cfg.step: kGlobalBatch, kMicroBatch, a custom dimension, or empty
  Limits limits;
  RunCmd run_cmd;
  bool run_best = true;
  std::optional<std::filesystem::path> best_cfg_dir;
  std::optional<std::filesystem::path> resume_csv;

  std::string framework;  // the preset's name or path; empty without one
  std::vector<SettingEcho> echoes;
  // The user's own settings. With reads_baseline, they are yet to be read from the command.
  std::optional<search::Config> baseline;
  bool reads_baseline = false;

  bool has_layout = true;  // false without a model_cfg: then only custom dimensions vary
  std::optional<std::filesystem::path> configs_csv;  // its rows are the candidates
  std::optional<MemoryEstimator> estimator;
  std::optional<DpEstimation> dp_estimation;
  bool search_batch_size = false;  // gbs: the model has no batch yet, and one is to be found first

  // The keys that decide what a trial measures ("model_cfg.num_layers", "metric_cfg.name",
  // "run_cmd.mp_degree"), with their values as JSON. Old trials are stale if one changes.
  std::map<std::string, std::string> defining_keys;

  std::vector<std::string> known_keys;  // all that were looked for; the schema is checked by them
  std::vector<std::string> warnings;    // for the caller to show
};

// Throws InputError.
Spec load_spec(const std::filesystem::path& path, const Invocation& command = {});
// With `probe_may_see`, the probe gives the score unless the file names a metric of its own.
Spec read_spec(Document document, const std::filesystem::path& path, const Invocation& command,
               bool probe_may_see = false);

// For --search_algo: checks the name, and that the file has what it needs. Throws InputError.
void set_algorithm(Spec& spec, const std::string& name);

}  // namespace partune::tuner
