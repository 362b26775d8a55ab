#include "tuner/batch/check.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "launcher/environment.h"
#include "launcher/process/capture.h"
#include "launcher/text.h"
#include "storage/scratch_folder.h"
#include "tuner/batch/manifest.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr double kTimeLimitS = 600;  // a memory estimator runs for every candidate
constexpr std::size_t kMostListed = 10;
constexpr int kMostGpusPerNode = 4096;

std::string value_of(const Flags& flags, const std::string& name) {
  return flags.contains(name) ? flags.at(name).back() : "";
}

// The devices that a node of the job will show, where the file says.
std::optional<std::string> expected_devices(const BatchSweep& sweep) {
  if (sweep.flags.contains("devices")) return value_of(sweep.flags, "devices");
  static const RE2 kCounted(R"((?:^|:)(\d+)$)");
  static const RE2 kGres(R"((?:^|,)gpu(?::[^,]*)?:(\d+)(?:,|$))");
  int count = 0;
  if (const std::optional<int> requested = sweep.pod.device_count()) {
    count = *requested;
  } else if (RE2::PartialMatch(value_of(sweep.sbatch, "gpus"), kCounted, &count)) {
    count /= sweep.nodes;
  } else if (!RE2::PartialMatch(value_of(sweep.sbatch, "gpus-per-node"), kCounted, &count) &&
             !RE2::PartialMatch(value_of(sweep.sbatch, "gpus-per-task"), kCounted, &count) &&
             !RE2::PartialMatch(value_of(sweep.sbatch, "gres"), kGres, &count)) {
    return sweep.flags.contains("nproc_per_node") ? std::optional("") : std::nullopt;
  }
  std::string labels;
  for (int label = 0; label < std::min(count, kMostGpusPerNode); ++label)
    labels += fmt::format("{}{}", label > 0 ? "," : "", label);
  return labels;
}

bool runs_elsewhere(Engine engine) { return submits_jobs(engine) || engine == Engine::kSrun; }

// A command may need what only its job has: an image, a module, or the scheduler's variables.
bool may_work_in_job(const BatchSweep& sweep, Engine engine, const std::string& error) {
  static const RE2 kJobNotFound(
      R"(^there is no script or program |ended with exit code [1-9]\d* before it started )");
  return sweep.is_tune && (runs_elsewhere(engine) || !sweep.setup.empty()) &&
         RE2::PartialMatch(error, kJobNotFound);
}

launcher::Program dry_run_of(const Batch& batch, const BatchSweep& sweep,
                             const fs::path& tuner_file, Engine engine) {
  launcher::Environment environment = launcher::current_environment();
  environment.erase("SLURM_JOB_ID");
  launcher::overlay(environment, sweep.env);
  std::vector<std::string> words = launch_words(sweep, tuner_file, engine);
  words.emplace_back("--dry_run");
  if (runs_elsewhere(engine)) {
    const std::string first_node = "127.0.0.1:1";  // never contacted
    if (sweep.is_tune) {
      launcher::overlay(environment, placement_variables(sweep.nodes, first_node));
      environment["NODE_RANK"] = environment["JOB_COMPLETION_INDEX"] = "0";
    } else {
      if (engine == Engine::kKubernetes) words.emplace_back("--rank=0");  // we may be in a pod too
      if (!sweep.flags.contains("master")) words.push_back("--master=" + first_node);
      words.push_back(fmt::format("--nnodes={}", sweep.nodes));
    }
    if (const auto devices = expected_devices(sweep))
      environment["CUDA_VISIBLE_DEVICES"] = *devices;
  }
  if (sweep.is_tune) words.emplace_back("--");
  words.insert(words.end(), sweep.command.begin(), sweep.command.end());
  words.insert(words.begin(), {"/bin/bash", "-c", R"(cd "$0" && exec "$@")", batch.work_dir});
  return {words.front(), words, launcher::assignments(environment)};
}

void check_placement(const Batch& batch, const BatchSweep& sweep, Engine engine) {
  if (sweep.is_tune && !runs_elsewhere(engine) && sweep.nodes > 1) {
    throw InputError(fmt::format(
        "it needs {} nodes, which can be simulated only with a tuner file; add \"slurm\" or "
        "\"kubernetes\" to the file, or run the batch inside an allocation",
        sweep.nodes));
  }
  if (engine == Engine::kHere && sweep.nodes > 1) {
    throw InputError(fmt::format(
        "it needs {} nodes; add \"slurm\" or \"kubernetes\" to the file, run the batch inside an "
        "allocation, or pass --simulate_nodes",
        sweep.nodes));
  }
  if (engine == Engine::kKubernetes) check_pod_options(batch, sweep);
  // A container or a setup line may bring the script within reach.
  const std::string& script = sweep.command.front();
  const bool is_in_image = engine == Engine::kKubernetes &&
                           !sweep.pod.volume_holding((batch.work_dir / script).lexically_normal());
  const bool sees_the_same_files = sweep.srun.empty() && sweep.setup.empty() && !is_in_image;
  if (sees_the_same_files && (script.ends_with(".py") || script.find('/') != std::string::npos) &&
      !fs::exists(batch.work_dir / script))
    throw InputError(
        fmt::format("there is no script {} (looked from {})", script, batch.work_dir.string()));
  static const RE2 kEditsInPlace(R"("edit_in_place": "?(?i:true|yes|on|1))");
  if (submits_jobs(engine) && batch.max_jobs != 1 &&
      RE2::PartialMatch(sweep.tuner_json, kEditsInPlace))
    throw InputError(
        fmt::format("with edit_in_place, jobs would edit one file at once; set {}.max_jobs to 1",
                    batch.kubernetes ? "kubernetes" : "slurm"));
}

// Returns the warnings.
std::vector<std::string> try_out(const Batch& batch, const BatchSweep& sweep,
                                 const fs::path& tuner_file, Engine engine) {
  if (!sweep.is_tune) write_file_atomically(tuner_file, sweep.tuner_json);
  const auto answer = launcher::capture(dry_run_of(batch, sweep, tuner_file, engine), kTimeLimitS);
  if (!answer) throw InputError(fmt::format("checking it took over {:g} s", kTimeLimitS));
  std::string output = answer->output;
  RE2::GlobalReplace(&output, RE2(RE2::QuoteMeta(tuner_file.string()) + R"((, line \d+)?)"),
                     "the tuner file");

  constexpr std::string_view kError = "partune: error: ";
  if (answer->code != 0) {
    const std::size_t start = output.find(kError);
    const std::string error(
        launcher::trim(start == std::string::npos ? output : output.substr(start + kError.size())));
    if (!may_work_in_job(sweep, engine, error)) throw InputError(error);
    return {fmt::format("{} cannot be checked before its job starts: {}", sweep.name,
                        error.substr(0, error.find(". Its own messages")))};
  }
  std::vector<std::string> warnings;
  static const RE2 kWarning(R"((?m)^partune: warning: (.*(?:\n .*)*))", RE2::Latin1);
  re2::StringPiece unread(output);
  for (std::string warning; RE2::FindAndConsume(&unread, kWarning, &warning);)
    warnings.push_back(warning);
  // A misspelt key would make sweeps that differ only in name.
  for (const std::string& warning : warnings) {
    for (const std::string& key : sweep.changed_keys) {
      if (warning.find(fmt::format(": {} is an unknown key", key)) == std::string::npos) continue;
      throw InputError(fmt::format(
          "{} (if it is meant for the script, write {{{{{}}}}} in the command)", warning, key));
    }
  }
  return warnings;
}

}  // namespace

void check_sweeps(const Batch& batch, Engine engine) {
  std::set<std::string> said;
  const auto warn_once = [&](const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
      if (said.insert(warning).second) warn(warning);
    }
  };
  warn_once(batch.warnings);
  const storage::ScratchFolder scratch;
  std::size_t bad_count = 0;
  std::string problems;
  for (const BatchSweep& sweep : batch.sweeps) {
    try {
      check_placement(batch, sweep, engine);
      warn_once(try_out(batch, sweep,
                        BatchSweepFiles(scratch.path(), "", sweep.is_tune).tuner_file(), engine));
    } catch (const InputError& error) {
      if (++bad_count <= kMostListed)
        problems += fmt::format("\n  {}: {}", sweep.name, error.what());
    }
  }
  if (bad_count == 0) return;
  throw InputError(fmt::format("{}: {} of {} cannot run, so none was started:{}",
                               batch.file.string(), bad_count,
                               count_of(std::ssize(batch.sweeps), "sweep"), problems));
}

}  // namespace partune::tuner
