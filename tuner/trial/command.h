// Candidate -> the script's arguments, argument files and variables.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/space/config.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

// Where one run keeps its things.
struct RunSite {
  enum class Stage { kTrial, kFinal };
  Stage stage = Stage::kTrial;
  std::string name;              // the trial's name, or "best_cfg"
  std::filesystem::path folder;  // for logs and copies; absolute
  int node = 0;
  bool simulated_nodes = false;  // then the final run, too, gets an output directory per node
};

struct ArgumentFile {
  std::filesystem::path original;
  std::filesystem::path path;  // where the content goes; the original itself with edit_in_place
  std::string content;
};

struct Invocation {
  std::vector<std::string> script_args;
  std::vector<ArgumentFile> files;         // for the caller to write
  std::map<std::string, std::string> env;  // PARTUNE_* and whatever run_cmd sets
  std::optional<std::string> output_dir;
  std::vector<ExpectedSetting> echoes;  // what the log should say of this run's settings
};

// Reads the argument files once, on construction, and writes nothing.
class CommandBuilder {
 public:
  // Checks that every edit can be made and that the search reaches the script. Throws InputError.
  CommandBuilder(const Spec& spec, const std::string& script,
                 const std::vector<std::string>& script_args,
                 std::span<const search::Config> candidates);
  ~CommandBuilder();

  Invocation build(const search::Config& config, const RunSite& site) const;

  // Equal for candidates that the script cannot tell apart. Cheap enough for every candidate.
  std::string effect_key(const search::Config& config) const;

  const std::vector<std::string>& warnings() const;
  const std::vector<std::string>& unapplied_dimensions() const;  // searched, but never passed on

  // The content of each argument file that was read, by its path relative to the working directory.
  const std::map<std::string, std::string>& source_files() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Upstream's name for a trial's folder: "Job3_GBS8_DP1_MP4_...". Always one safe path component.
std::string trial_name(std::int64_t trial_id, const search::Config& config,
                       std::int64_t global_batch_size);

}  // namespace partune::tuner
