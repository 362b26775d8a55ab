#include "tuner/spec/spec.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/text.h"
#include "search/strategy/same_training.h"
#include "tuner/invocation/questions.h"
#include "tuner/spec/keys.h"
#include "tuner/spec/knob_table.h"
#include "tuner/spec/preset.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

// Keys that Paddle accepts and ignores or overwrites, and notes for readers, editors and `init`.
constexpr std::string_view kInertKeys[] = {
    "tuner_run_mode", "per_card_memory", "nodes", "gpus_per_node", "num_gpus", "candidates",
    "$schema",        "description",     "init",  "tune",          "inferred"};

std::vector<SettingEcho> read_echoes(const Field& section, const Spec& spec) {
  const std::vector<std::string> extras = spec.space.extra_names();
  std::vector<SettingEcho> echoes;
  for (const Field& entry : section.members()) {
    if (!entry) continue;
    const Field regex = entry["regex"];
    const std::string pattern = regex.text();
    try {
      check_capture(pattern, R"(tp_size=(\d+))");
    } catch (const InputError& error) {
      regex.fail(fmt::format("cannot be used: {}", error.what()));
    }
    const search::Expression expected = entry["expr"].expression(extras);
    if (expected.mentions("nodes") || expected.mentions("gpus_per_node")) {
      entry["expr"].fail("cannot use nodes or gpus_per_node; try num_gpus");
    }
    echoes.push_back({entry.key(), pattern, expected});
  }
  return echoes;
}

void read_step_unit(const Field& field, Spec& spec) {
  if (!field) return;
  const auto custom =
      std::ranges::find(spec.space.custom, field.text(), &search::CustomDimension::name);
  if (custom != spec.space.custom.end()) {
    const auto is_size = [](const search::Value& value) {
      return parse_number(search::to_text(value)) > 0;
    };
    if (!std::ranges::all_of(custom->values, is_size))
      field.fail(fmt::format("names {}, whose values must then be positive numbers", custom->name));
    spec.step_unit = custom->name;
    return;
  }
  spec.step_unit = to_lower(trim(field.text()));
  if (spec.step_unit != kGlobalBatch && spec.step_unit != kMicroBatch) {
    field.expected(
        R"("global_batch", "micro_batch" or a custom dimension, whichever one logged step processes)");
  }
}

void read_allowed(const Field& field, Spec& spec) {
  std::vector<std::string> names = spec.space.extra_names();
  names.insert(names.end(), std::begin(search::kDifferenceNames),
               std::end(search::kDifferenceNames));
  for (const Field& item : field.items()) {
    const search::Dimension* row = search::find_dimension(item.text());
    if (row == nullptr && std::ranges::count(names, item.text()) == 0 &&
        !(spec.search.finds_knobs && may_be_knob(item.text()))) {
      item.fail(fmt::format("(--allow) is \"{}\"; name a searched setting, or one of {}{}",
                            item.text(), join(names, ", "), suggestion(item.text(), names)));
    }
    const std::string name = row != nullptr ? std::string(row->key) : item.text();
    if (std::ranges::count(spec.goal.allowed, name) == 0) spec.goal.allowed.push_back(name);
  }
}

void read_baseline(const Field& field, Spec& spec) {
  if (!field.node().is_object()) {
    if (field && !to_bool(field.node().text))
      field.expected(
          R"(true, or your own settings, such as {"mp_degree": 4, "micro_batch_size": 1})");
    spec.reads_baseline = field && field.boolean();
  } else {
    search::Config& config = spec.baseline.emplace();
    for (const search::Dimension& row : search::dimensions()) {
      if (!spec.has_layout) break;
      const Field value = field[row.key];
      try {
        if (value) config.set(row.key, value.scalar());
      } catch (const std::invalid_argument&) {
        value.expected("one value that this dimension can take");
      }
    }
    for (const std::string& name : spec.space.extra_names())
      config.set(name, field[name] ? field[name].scalar() : search::Value{});
  }
  if (!spec.baseline && !spec.reads_baseline) return;
  if (spec.search_batch_size || spec.dp_estimation) {
    field.fail(
        "cannot be used with gbs or dp_estimation, whose trials do not use your own batch size");
  }
  if (!spec.search.run_off) spec.search.run_off = true;
}

std::map<std::string, std::string> defining_keys(const Field& root, const Spec& spec) {
  std::map<std::string, std::string> keys;
  const auto note = [&](const Field& field) {
    const bool is_idle = field.key() == "run_best_stage" || field.key() == "generate_launch_cfg" ||
                         field.name() == "metric_cfg.series" || field.name() == "metric_cfg.step" ||
                         field.key().starts_with('_');
    if (field && !is_idle) keys[field.name()] = to_compact_json(field.node());
  };
  for (const char* section : {"model_cfg", "metric_cfg", "run_cmd"}) {
    for (const Field& field : root[section].members()) note(field);
  }
  if (!root["search_algo"].node().is_text()) note(root["search_algo"]["sharding_overlap"]);
  // Earlier trials did not read a new figure. Its limit may change freely.
  for (const search::Requirement& each : spec.goal.requirements)
    keys["require " + each.figure()] = "read";
  return keys;
}

bool names_metric(const Node& root) {
  const Node* section = root.find("metric_cfg");
  return section != nullptr &&
         (section->find("name") || section->find("regex") || section->find("file"));
}

// The trials then need no help to log, and we end them.
void score_by_probe(Spec& spec) {
  spec.metric = {.name = std::string(kProbeMetric), .series = spec.metric.series};
  spec.goal.direction = search::Direction::kMaximize;
  spec.step_unit = kGlobalBatch;
  if (!spec.limits.early_stop) return;
  std::erase_if(spec.run_cmd.search_stage, [&](const EditRule& rule) {
    const bool is_for_logs =
        launcher::is_listed(rule.preset_entry, "logging,slower_logging,progress_bar");
    return rule.preset_entry == "steps" || (is_for_logs && spec.metric.series.empty());
  });
}

void read_keys(const Field& root, const Invocation& command, Spec& spec) {
  read_search_keys(root, spec);
  spec.search.finds_knobs = root["find_knobs"].maybe_boolean().value_or(false);
  // The command of a tuner file is often a short stand-in for the real job.
  spec.search.must_pay_off &=
      spec.search.finds_knobs || spec.goal.planned_steps || spec.goal.planned_seconds;
  read_space_keys(root, spec);
  read_run_cmd_keys(root, command, spec);
  read_model_keys(root, spec);
  read_step_unit(root["metric_cfg"]["step"], spec);
  read_baseline(root["baseline"], spec);
  if (spec.search.finds_knobs && !spec.baseline && !spec.reads_baseline)
    root["find_knobs"].fail("needs your own settings to start from; add \"baseline\": true");

  if (const Field framework = root["framework"]) spec.framework = framework.text();
  spec.has_probe = root["probe"].maybe_boolean().value_or(true);
  if (const Field reason = root["needs_probe"]) spec.needs_probe = reason.text();
  read_allowed(root["allow"], spec);
  spec.echoes = read_echoes(root["echo"], spec);
  spec.run_best = root["run_best"].maybe_boolean().value_or(spec.framework.empty());
  if (spec.dp_estimation) spec.run_best = false;
  if (const Field folder = root["best_cfg_dir"]) spec.best_cfg_dir = folder.path();
  if (const Field history = root["resume_csv_file_path"]) spec.resume_csv = history.path();
  spec.defining_keys = defining_keys(root, spec);
  for (const std::string_view key : kInertKeys) root[key];
  for (const std::string_view key : kKeysOfPresets) root[key];
}

}  // namespace

Spec load_spec(const std::filesystem::path& path, const Invocation& command) {
  return read_spec(load_document(path), path, command);
}

Spec read_spec(Document document, const std::filesystem::path& path, const Invocation& command,
               bool probe_may_see) {
  Spec spec{.path = path, .json = to_compact_json(document.root)};

  const Node root = apply_preset(document.root, path, command);
  FieldReader reader(root, path, answers_of(command));
  read_keys(reader.root(), command, spec);
  if (probe_may_see && spec.has_probe && !names_metric(document.root) && !spec.search_batch_size &&
      !spec.dp_estimation)
    score_by_probe(spec);
  spec.warnings = std::move(document.warnings);
  for (std::string& warning : reader.finish()) spec.warnings.push_back(std::move(warning));
  spec.known_keys = reader.known_keys();
  return spec;
}

std::vector<ExpectedSetting> expected_settings(const std::vector<SettingEcho>& echoes,
                                               const search::Config& config,
                                               const search::ModelShape& model) {
  const search::Hardware hardware;  // an echo cannot name its figures
  std::vector<ExpectedSetting> settings;
  for (const SettingEcho& echo : echoes) {
    const search::Value expected = echo.expected.evaluate({config, model, hardware});
    if (search::is_null(expected)) continue;  // a dimension that is not searched
    settings.push_back({echo.name, echo.regex, search::to_text(expected)});
  }
  return settings;
}

}  // namespace partune::tuner
