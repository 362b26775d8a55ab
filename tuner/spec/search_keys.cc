#include <fmt/core.h>

#include <algorithm>

#include "tuner/spec/keys.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr std::int64_t kLargestCount = std::int64_t{1} << 53;  // exact as a double

DpEstimation read_dp_estimation(const Field& section, bool is_chosen) {
  DpEstimation options;
  const Field gpus = section["estimated_num_gpus"];
  if (gpus || is_chosen) options.estimated_num_gpus = gpus.integer(1);
  const Field conversion = section["conversion"];
  if (const Field label = conversion["step_time"]) options.step_time_label = label.text();
  if (const Field bandwidths = conversion["comm_bw"]) {
    options.bandwidths_gb_per_s.clear();
    for (const Field& item : bandwidths.items())
      options.bandwidths_gb_per_s.push_back(item.positive());
  }
  if (const Field size = conversion["model_size_b"])
    options.model_size_b = std::min(size.positive(), 1e9);
  options.amp = conversion["amp"].maybe_boolean().value_or(false);
  options.need_unify = conversion["need_unify"].maybe_boolean().value_or(false);
  return options;
}

void read_guided_options(const Field& section, search::SearchOptions& options, search::Goal& goal) {
  if (const Field seed = section["seed"]) options.seed = seed.integer(0, kLargestCount);
  if (const Field tolerance = section["tolerance"]) {
    const std::string_view text = trim(tolerance.node().text);
    const bool is_percentage = text.ends_with('%');
    const auto number = parse_number(text.substr(0, text.size() - (is_percentage ? 1 : 0)));
    options.tolerance = number.value_or(-1) / (is_percentage ? 100 : 1);
    if (options.tolerance < 0 || options.tolerance >= 1) {
      tolerance.expected(R"(a fraction below 1, such as 0.02 or "2%")");
    }
  }
  options.run_off = section["run_off"].maybe_boolean();
  options.stop_rule = section["stop_rule"].maybe_boolean().value_or(options.stop_rule);
  options.must_pay_off = section["must_pay_off"].maybe_boolean().value_or(options.must_pay_off);
  if (const Field runs = section["planned_runs"]) options.planned_runs = runs.integer(1);
  if (const Field steps = section["planned_steps"])
    goal.planned_steps = steps.integer(1, kLargestCount);
  if (const Field seconds = section["planned_seconds"]) goal.planned_seconds = seconds.positive();
}

void read_algorithm(const Field& root, Spec& spec) {
  const Field section = root["search_algo"];
  const bool is_bare = section.node().is_text();  // as releases of mid-2023 took it
  const Field name_field = is_bare ? section : section["name"];
  const std::string name = name_field ? to_lower(trim(name_field.text())) : "";
  if (!is_bare) {
    read_guided_options(section, spec.search, spec.goal);
    DpEstimation options = read_dp_estimation(section, name == kDpEstimation);
    if (name == kDpEstimation) spec.dp_estimation = std::move(options);
    if (const Field gpus = section["estimated_num_gpus"]; gpus && name != kDpEstimation)
      gpus.warn("has no effect unless search_algo.name is dp_estimation");
    section["threshold"];  // Paddle reads it, to no effect
  }
  if (const Field rows = root["configs_csv"]) {
    if (name == "grid") rows.warn("has no effect on grid; use customize or guided");
    if (name != "grid") spec.configs_csv = rows.path();
  }
  try {
    if (name_field) set_algorithm(spec, name);
  } catch (const InputError& error) {
    name_field.fail(fmt::format("cannot be used: {}", error.what()));
  }
}

search::Direction read_direction(const Field& field) {
  const std::string word = to_lower(trim(field.node().text));
  if (word == "maximize" || word == "maximise") return search::Direction::kMaximize;
  if (word == "minimize" || word == "minimise") return search::Direction::kMinimize;
  field.expected(R"("Maximize" or "Minimize")");
}

void read_metric(const Field& section, Spec& spec) {
  if (const Field file = section["file"]) {
    const std::string& path = spec.metric.file = file.text();
    const bool has_placeholder =
        path.starts_with("{output_dir}") || path.starts_with("{trial_dir}");
    if (!file.node().is_text() || path.find('{', has_placeholder ? 1 : 0) != std::string::npos) {
      file.expected("a path, which may start with {output_dir} or {trial_dir}");
    }
  }
  if (const Field series = section["series"]) spec.metric.series = series.texts();
  const Field name = section["name"];
  if (!name.is_written() && !section["regex"] && !section["OptimizationDirection"]) {
    spec.metric.name = kClockMetric;
    spec.goal.direction = search::Direction::kMinimize;
    return;
  }
  if (trim(name.node().text).empty()) name.expected("the label of the metric in the log");
  spec.metric.name = name.text();
  spec.goal.direction = read_direction(section["OptimizationDirection"]);
  if (const Field average = section["average"]) {
    spec.metric.average_window = parse_average_window(average.text());
    if (!spec.metric.average_window) average.expected("\"since_start\" or a number of lines");
  }
  const Field regex = section["regex"];
  if (regex) spec.metric.regex = regex.text();
  try {
    check_metric(spec.metric);
  } catch (const InputError& error) {
    (regex ? regex : name).fail(fmt::format("cannot be used: {}", error.what()));
  }
}

void read_requirements(const Field& field, Spec& spec) {
  std::vector<search::Requirement>& all = spec.goal.requirements;
  for (const Field& item : field.items()) {
    const auto requirement = search::Requirement::parse(item.text());
    if (!requirement)
      item.expected(R"(a figure's name, <, <=, > or >=, and a number: "p99_ms <= 300")");
    if (std::ranges::count(all, requirement->text(), &search::Requirement::text) > 0) continue;
    all.push_back(*requirement);
    if (std::ranges::count(spec.metric.series, requirement->figure()) == 0)
      spec.metric.series.push_back(requirement->figure());
  }
}

Limits read_limits(const Field& root) {
  Limits limits;
  if (const Field trials = root["task_limit"]) limits.task_limit = trials.integer(1, kLargestCount);
  if (const Field time = root["max_time_per_task"]) limits.max_time_per_task_s = time.positive();
  const Field warmup = root["warmup_time"];
  limits.first_trial_s =
      warmup && warmup.number() > 0 ? warmup.number() : limits.max_time_per_task_s;
  if (const Field time = root["max_search_time"]; time && time.seconds() > 0)
    limits.max_search_time_s = time.seconds();
  if (const Field hours = root["max_gpu_hours"]) limits.max_gpu_hours = hours.positive();
  if (const Field price = root["price"]) limits.gpu_hour_price = price.positive();
  limits.early_stop = root["early_stop"].maybe_boolean().value_or(limits.early_stop);
  limits.hang_detection = root["hang_detection"].maybe_boolean().value_or(limits.hang_detection);
  limits.second_try = root["second_try"].maybe_boolean().value_or(limits.second_try);
  if (const Field steps = root["min_steps"]) limits.min_steps = steps.integer(0);
  if (const Field steps = root["long_trial_steps"]) limits.long_trial_steps = steps.integer(1);
  if (const Field time = root["long_trial_time"]) limits.long_trial_s = time.positive();
  return limits;
}

void read_memory_limits(const Field& root, Spec& spec) {
  const Field capacity = root["max_mem_usage"];
  const Field buffer = root["buffer"];
  const Field tool = root["memory_estimation_tool"];
  if (!buffer && !tool && !capacity) return;
  if (!capacity) (buffer ? buffer : tool).fail("needs max_mem_usage, the memory of one GPU in MiB");

  // Paddle reads a bare number as MiB for the buffer and as GiB for the estimator. We take one unit
  // for both: GiB where MiB would leave no room.
  const double buffer_mib = buffer ? read_memory_mib(buffer, 1) : 0;
  double capacity_mib = read_memory_mib(capacity, 1);
  if (capacity_mib < search::kMibPerGib && (tool || !buffer || capacity_mib <= buffer_mib)) {
    capacity_mib = read_memory_mib(capacity, search::kMibPerGib);
  }
  if (!buffer && !tool && capacity_mib == 0) return;
  if (capacity_mib <= buffer_mib) capacity.expected("larger than the buffer");
  spec.goal.device_memory_mib = capacity_mib;
  if (buffer) spec.goal.memory_limit_mib = capacity_mib - buffer_mib;
  if (tool) spec.estimator = MemoryEstimator{.tool = tool.path(), .limit_mib = capacity_mib};
}

}  // namespace

void set_algorithm(Spec& spec, const std::string& name) {
  if (name == kBatchSearch) {
    spec.search_batch_size = true;
    spec.model.global_batch_size = 0;  // whatever the file gave
    return;
  }
  std::vector<std::string> names(search::strategy_names().begin(), search::strategy_names().end());
  names.insert(names.end(), {std::string(kDpEstimation), std::string(kBatchSearch)});
  if (std::ranges::count(names, name) == 0) {
    throw InputError(fmt::format("\"{}\" is not a search algorithm; choose among {}{}", name,
                                 join(names, ", "), suggestion(name, names)));
  }
  if (name == "customize" && !spec.configs_csv) {
    throw InputError("customize needs configs_csv, the file that lists the candidates");
  }
  if (name == kDpEstimation && !spec.dp_estimation) {
    throw InputError("dp_estimation must be the file's search_algo.name, with estimated_num_gpus");
  }
  if (name != kDpEstimation) spec.dp_estimation.reset();
  spec.search.algorithm = name;
}

std::optional<DpEstimation> dp_estimation_in(const std::string& spec_json) try {
  const Node root = parse_document(spec_json, Syntax::kJson, "a stored tuner file").root;
  FieldReader reader(root, "a stored tuner file");
  return read_dp_estimation(reader.root()["search_algo"], true);
} catch (const InputError&) {
  return std::nullopt;
}

void read_search_keys(const Field& root, Spec& spec) {
  read_algorithm(root, spec);
  spec.search.schedule_prior = read_patterns(root["schedule_prior"]);
  spec.search.need_baseline = root["need_baseline"].maybe_boolean().value_or(false);
  read_metric(root["metric_cfg"], spec);
  read_requirements(root["require"], spec);
  spec.limits = read_limits(root);
  read_memory_limits(root, spec);
  spec.goal.checks_loss = root["check_loss"].maybe_boolean().value_or(true);
}

}  // namespace partune::tuner
