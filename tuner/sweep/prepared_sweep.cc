#include "tuner/sweep/prepared_sweep.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "launcher/cluster/address.h"
#include "tuner/files.h"
#include "tuner/run_record.h"
#include "tuner/sweep/circumstances.h"
#include "tuner/sweep/past_sweep.h"
#include "tuner/sweep/provenance.h"
#include "tuner/text.h"
#include "tuner/version.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClusterSize = "cluster size";

std::vector<launcher::GpuInfo> gpus_of(const launcher::JobShape& shape) {
  if (shape.device_kind != "gpu") return {};
  return launcher::query_gpus(shape.device_labels);
}

Plan checked_plan(const Spec& spec, const launcher::JobShape& shape,
                  const std::vector<launcher::GpuInfo>& gpus) {
  search::Hardware found{.nodes = shape.nodes,
                         .gpus_per_node = shape.devices_per_node,
                         .is_cpu = shape.device_kind == "cpu"};
  if (!gpus.empty()) {  // the smallest card decides what fits
    const launcher::GpuInfo& smallest =
        *std::ranges::min_element(gpus, {}, &launcher::GpuInfo::memory_mib);
    found.gpu_model = smallest.model;
    found.memory_mib = smallest.memory_mib;
  }
  Plan plan = make_plan(spec, found);
  for (const std::string& warning : plan.warnings) warn(warning);
  require_candidates(spec, plan);
  return plan;
}

// "./a.json" and "a.json" are one command.
std::string normal_command(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (word.starts_with("./")) word = fs::path(word).lexically_normal();
  }
  return shell_join(words);
}

}  // namespace

PreparedSweep::PreparedSweep(const Spec& spec, const Allocation& allocation, const fs::path& folder)
    : shape_(allocation.shape()),
      gpus_(gpus_of(shape_)),
      plan_(checked_plan(spec, shape_, gpus_)),
      commands_(spec, allocation.whole().script, allocation.whole().script_args,
                plan_.problem.candidates),
      setup_{spec, allocation, commands_, folder} {
  for (const std::string& warning : commands_.warnings()) warn(warning);
}

storage::Facts PreparedSweep::defining_facts() const {
  const launcher::LaunchOptions& options = setup_.allocation.options();
  std::vector<std::string> command = setup_.program();
  command.insert(command.end(), options.script_args.begin(), options.script_args.end());

  storage::Facts facts = setup_.spec.defining_keys;
  facts["command"] = normal_command(std::move(command));
  facts[kClusterSize] =
      fmt::format("{} x {} {}", shape_.nodes, shape_.devices_per_node, shape_.device_kind);
  facts["script checksum"] = script_checksum(options.script).value_or("");
  storage::Facts files = commands_.source_files();
  for (const std::string& path : other_argument_files(options.script_args))
    files.emplace(path, read_file(path));
  for (const auto& [path, content] : files) {
    facts[fmt::format("{}{}, checksum", kArgumentFileFact, path)] = checksum(content);
  }
  if (!gpus_.empty()) {
    facts["GPU model"] = gpus_.front().model;
    facts["GPU driver"] = gpus_.front().driver_version;
  }
  return facts;
}

void PreparedSweep::add_warm_starts(const std::vector<std::string>& databases) {
  for (const std::string& path : databases)
    plan_.problem.warm_starts.push_back(load_past_sweep(path));
}

Hello PreparedSweep::introduction() const {
  Hello hello{.host = launcher::host_name(),
              .must_match = setup_.spec.defining_keys,
              .should_match = defining_facts()};
  hello.must_match["the tuner file's checksum"] = checksum(setup_.spec.json);
  hello.must_match["trials at once"] = std::to_string(setup_.allocation.slots().size());
  hello.must_match["partune version"] = version();
  hello.must_match.insert(hello.should_match.extract(kClusterSize));
  std::erase_if(hello.should_match,
                [&](const auto& fact) { return hello.must_match.contains(fact.first); });
  return hello;
}

storage::Run PreparedSweep::describe_run() const {
  const Spec& spec = setup_.spec;
  const launcher::LaunchOptions& options = setup_.allocation.options();
  const search::Problem& problem = plan_.problem;
  storage::Run run{.started_unix_s = unix_now_s(),
                   .name = spec.stem,
                   .tuner_file = spec.path,
                   .spec_json = spec.json,
                   .metric_name = spec.metric.name,
                   .goal = problem.goal,
                   .algorithm = problem.options.algorithm,
                   .model = problem.model,
                   .hardware = problem.hardware,
                   .script = options.script,
                   .python = options.python,
                   .working_dir = fs::current_path(),
                   .simulated_nodes = options.simulate_nodes,
                   .candidate_count = std::ssize(problem.candidates),
                   .defining = defining_facts(),
                   .versions = {{"partune", std::string(version())}},
                   .environment = relevant_environment(options.environment)};
  run.settings = settings_of(spec);
  run.argument_files = commands_.source_files();
  run.launcher = launcher_facts(options, shape_);
  run.versions.merge(interpreter_versions(setup_.program().front(), options.environment));
  if (const auto commit = git_commit_of(options.script)) run.versions["git commit"] = *commit;
  if (const auto& unapplied = commands_.unapplied_dimensions(); !unapplied.empty()) {
    run.notes["not_applied"] =
        fmt::format("searched but not applied, because nothing passes it to the script: {}",
                    fmt::join(unapplied, ", "));
  }
  return run;
}

std::vector<search::RuledOut> PreparedSweep::remove_duplicates(const search::History& history) {
  std::unordered_map<std::string, search::Config> kept;  // by effect
  for (const search::Observation& trial : history) {
    kept.emplace(commands_.effect_key(trial.config), trial.config);
  }
  std::vector<search::RuledOut> removed;
  const auto is_duplicate = [&](const search::Config& candidate) {
    const auto [twin, is_first] = kept.emplace(commands_.effect_key(candidate), candidate);
    if (is_first || twin->second.identity() == candidate.identity()) return false;
    removed.push_back(
        {candidate, "same_command",
         "the script would get the same command and files as for " + twin->second.summary()});
    return true;
  };
  std::erase_if(plan_.problem.candidates, is_duplicate);
  std::erase_if(plan_.problem.reprieved, is_duplicate);
  return removed;
}

}  // namespace partune::tuner
