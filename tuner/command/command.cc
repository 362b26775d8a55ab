#include "tuner/command/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "tuner/command/applied_dimensions.h"
#include "tuner/command/bound_command.h"
#include "tuner/command/command_draft.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using search::Config;
using Stage = Site::Stage;

// Under the output directory: "<trial>/node_<n>".
fs::path output_suffix(const Site& site, const RunCmd& run_cmd) {
  if (site.stage == Stage::kTrial && run_cmd.output_in_trial_folder)
    return fs::absolute(site.private_folder());
  const fs::path node = fmt::format("node_{}", site.node);
  if (site.stage == Stage::kTrial) return site.name / node;
  return site.simulated_nodes ? node : fs::path();
}

search::Value read_variable(const std::string& name, const search::Scope& scope) {
  const auto variable = search::find_variable(name, {});
  const bool is_extra = std::ranges::count(scope.config.extras(), name, &search::Setting::name) > 0;
  return variable && !is_extra ? variable->read(scope) : scope.config.get(name);
}

void add_variables(const search::Scope& scope, std::map<std::string, std::string>& env) {
  for (const search::Setting& setting : scope.config.settings()) {
    env.emplace(variable_for(setting.name), search::to_text(setting.value));
  }
  if (!scope.config.has_layout()) return;
  for (const char* name :
       {"global_batch_size", "local_batch_size", "gradient_accumulation_steps"}) {
    env.emplace(variable_for(name), search::to_text(read_variable(name, scope)));
  }
}

bool holds_anything(const fs::path& path) {
  std::error_code error;
  return !fs::is_empty(path, error) && !error;
}

using search::Dim;

// Leaves room below the 255 bytes that file systems allow. The trial's id keeps names apart.
constexpr std::size_t kLongestName = 200;

// "FlashAttn" for flash_attn.
std::string camel_case(std::string_view name) {
  std::string words;
  bool starts_word = true;
  for (const unsigned char letter : name) {
    if (letter != '_') words.push_back(starts_word ? std::toupper(letter) : std::tolower(letter));
    starts_word = letter == '_';
  }
  return words;
}

}  // namespace

struct CommandBuilder::State {
  State(const Spec& sweep_spec, const std::string& script, const Words& script_args)
      : spec(sweep_spec), command(spec, script_args) {
    command.read_unnamed_settings(script);
  }

  // A configuration that has been on record names dimensions that it did not before.
  bool is_baseline(const Config& config) const {
    return baseline && config.identity() == baseline->identity();
  }

  // Calls take(bound, value) for the edits that apply, in order. `as_given` leaves the user's own
  // settings alone.
  template <typename Take>
  void for_each_edit(const search::Scope& scope, Stage stage, bool as_given, Take take) const {
    const auto& block = stage == Stage::kTrial ? command.search_stage : command.run_best_stage;
    for (const auto* edits : {&command.dimensions, &block, &command.sharding_overlap}) {
      if (as_given && edits != &block) continue;
      for (const BoundEdit& bound : *edits) {
        if (std::optional<Node> value = edit_value(bound.edit, scope))
          take(bound, std::move(*value));
      }
    }
  }

  // Every edit is tried on the first candidate that it applies to, and every map on all of them.
  void rehearse(std::span<const Config> candidates) const {
    const Site site;
    for (const auto* edits : {&command.dimensions, &command.search_stage, &command.run_best_stage,
                              &command.sharding_overlap}) {
      CommandDraft draft(command, site, run_cmd.edit_in_place);
      for (const BoundEdit& bound : *edits) rehearse(bound, candidates, draft);
    }
  }

  void rehearse(const BoundEdit& bound, std::span<const Config> candidates,
                CommandDraft& draft) const {
    bool tried = false;
    for (const Config& config : candidates) {
      if (is_baseline(config)) continue;
      const search::ModelShape model = kind.model_for(spec, config);
      std::optional<Node> value = edit_value(bound.edit, {config, model, hardware});
      if (value && !std::exchange(tried, true)) draft.apply(bound, std::move(*value));
      if (tried && !bound.edit.map.is_object()) return;
    }
  }

  void record_sources(const storage::Launch& example) {
    for (const SourceFile& file : command.sources.files()) {
      const bool is_copied = std::ranges::count(example.files, file.path.native(),
                                                &storage::ArgumentFile::original) > 0;
      if (!is_copied && !(file.is_settings && file.is_named)) continue;
      sources[fs::proximate(file.path)] = file.document.text;
      const Words& duplicates = file.document.warnings;
      applied.warnings.insert(applied.warnings.end(), duplicates.begin(), duplicates.end());
    }
  }

  void warn_of_checkpoints() {
    for (const std::string& option : run_cmd.checkpoint_options) {
      for (const std::string& path : command.paths_given(option)) {
        if (!holds_anything(path)) continue;
        applied.warnings.push_back(
            fmt::format("{} ({}) is not empty. A checkpoint there may pin the parallel layout, "
                        "and then has to be converted before the winner can resume from it",
                        path, option));
      }
    }
  }

  void note_dropped_settings(std::span<const Config> candidates) {
    for (const BoundEdit& bound : command.dimensions) {
      const Edit& edit = bound.edit;
      if (edit.because.empty()) continue;
      const bool is_in_file = edit.form == Edit::Form::kFile;
      const Node* old = is_in_file
                            ? find_key(command.sources.files()[bound.file].document.root, edit.key)
                            : nullptr;
      if (is_in_file ? !old || !is_truthy(*old) : !command.meets(edit.target)) continue;
      const auto applies = [&](const Config& config) {
        return edit_value(edit, {config, kind.model_for(spec, config), hardware}).has_value();
      };
      if (std::ranges::none_of(candidates, applies)) continue;
      applied.dropped.insert(
          fmt::format("{} is dropped{}, because {}", is_in_file ? edit.key : edit.target,
                      edit.when ? " where " + edit.when->text() : "", edit.because));
    }
  }

  const Spec& spec;
  const RunCmd& run_cmd = spec.run_cmd;
  const SweepKind& kind = kind_of(spec);
  search::Hardware hardware;  // run_cmd cannot name its figures
  BoundCommand command;
  std::optional<Config> baseline;
  TrialGuard guard{spec, command};
  AppliedDimensions applied;
  std::map<std::string, std::string> sources;
};

CommandBuilder::CommandBuilder(const Spec& spec, const std::string& script,
                               const std::vector<std::string>& script_args,
                               const search::Problem& problem)
    : state_(std::make_unique<State>(spec, script, script_args)) {
  const std::span<const Config> candidates = problem.candidates;
  state_->baseline = problem.baseline;
  state_->applied = check_applied(spec, script, state_->command, candidates);
  try {
    state_->rehearse(candidates);
    const auto example = candidates.empty() ? storage::Launch{} : build(candidates.front(), {});
    state_->record_sources(example);
    if (!candidates.empty())
      std::ranges::move(state_->guard.check(example), std::back_inserter(state_->applied.warnings));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", spec.path.string(), error.what()));
  }
  state_->warn_of_checkpoints();
  state_->note_dropped_settings(candidates);
}

CommandBuilder::~CommandBuilder() = default;

storage::Launch CommandBuilder::build(const Config& config, const Site& site) const {
  const search::ModelShape model = state_->kind.model_for(state_->spec, config);
  const search::Scope scope{config, model, state_->hardware};

  CommandDraft draft(state_->command, site, state_->run_cmd.edit_in_place);
  const bool as_given = state_->is_baseline(config) && !site.restates_baseline;
  state_->for_each_edit(scope, site.stage, as_given, [&](const BoundEdit& bound, Node value) {
    draft.apply(bound, std::move(value));
  });
  if (site.stage == Stage::kTrial) draft.disarm(state_->guard);
  // Backwards, so that the first option is the one reported as the output directory.
  const Words& options = state_->run_cmd.output_dir_options;
  std::for_each(options.rbegin(), options.rend(), [&](const std::string& option) {
    draft.redirect(option, output_suffix(site, state_->run_cmd));
  });

  storage::Launch launch = draft.finish();
  if (site.stage == Stage::kTrial) state_->guard.check(launch);
  add_variables(scope, launch.env);
  launch.env.merge(state_->kind.variables(config));
  if (launch.output_dir || site.stage == Stage::kTrial) {
    launch.env.emplace(variable_for("output_dir"),
                       launch.output_dir.value_or(site.private_folder()));
  }
  if (site.stage == Stage::kTrial) launch.env.emplace(variable_for("trial"), site.name);
  return launch;
}

std::string CommandBuilder::effect_key(const Config& config) const {
  const search::ModelShape model = state_->kind.model_for(state_->spec, config);
  const search::Scope scope{config, model, state_->hardware};
  std::string key = std::to_string(model.global_batch_size);
  const auto add = [&](std::string_view name, std::string_view value) {
    key.append(name).append(1, '\0').append(value).append(1, '\0');
  };
  state_->for_each_edit(
      scope, Stage::kTrial, state_->is_baseline(config),
      [&](const BoundEdit& bound, const Node& value) {
        const bool is_switch = bound.is_switch || bound.edit.form == Edit::Form::kSwitch;
        add(bound.edit.label, is_switch ? search::to_text(is_truthy(value)) : to_word(value));
      });
  for (const std::string& name : state_->applied.through_variables) {
    add(name, search::to_text(read_variable(name, scope)));
  }
  return key;
}

const AppliedDimensions& CommandBuilder::applied() const { return state_->applied; }

const std::map<std::string, std::string>& CommandBuilder::source_files() const {
  return state_->sources;
}

std::string trial_name(std::int64_t trial_id, const search::Config& config,
                       std::int64_t global_batch_size) {
  std::string name =
      !config.has_layout()
          ? fmt::format("Job{}", trial_id)
          : fmt::format(
                "Job{}_GBS{}_DP{}_MP{}_PP{}_VPP{}_Sharding{}_Stage{}_MBS{}_Recompute_{}_"
                "Granularity_{}_"
                "AccStep{}",
                trial_id, global_batch_size, config[Dim::kDp], config[Dim::kMp], config[Dim::kPp],
                config[Dim::kVpp], config[Dim::kSharding], config[Dim::kStage],
                config[Dim::kMicroBatch], search::to_text(config.get("use_recompute")),
                search::to_text(config.get("recompute_granularity")),
                config.accumulation_steps(global_batch_size));
  for (const search::Setting& setting : config.settings()) {
    const search::Dimension* row = search::find_dimension(setting.name);
    if (row != nullptr && row->standard) continue;
    name += setting.name == kOverlapDimension ? "_Overlap_" : "_" + camel_case(setting.name);
    name += search::to_text(setting.value);
  }
  for (char& letter : name) {
    const bool is_safe =
        std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '.';
    if (!is_safe) letter = '-';
  }
  return name.substr(0, kLongestName);
}

}  // namespace partune::tuner
