// A batch file, expanded into its sweeps.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/batch/pod_options.h"
#include "tuner/record/sweep_files.h"

namespace partune::tuner {

// A flag's values by its name without dashes. A switch has one empty value.
using Flags = std::map<std::string, std::vector<std::string>>;

struct BatchSweep {
  std::string name;                       // and that of its folder
  bool is_tune = false;                   // `partune tune` on the command, with no tuner file
  std::string tuner_json;                 // the base file with the changes made
  std::vector<std::string> changed_keys;  // of the tuner file, where nothing else uses the value
  std::string metric;  // as JSON; only sweeps that share it learn from each other
  int nodes = 1;
  std::vector<std::string> command;  // the script and its arguments, or all that follows `tune --`
  Flags flags;                       // of `partune launch` or `partune tune`
  std::map<std::string, std::string> env;
  std::vector<std::string> setup;  // shell lines
  Flags sbatch;                    // with hyphens, as sbatch spells them
  std::vector<std::string> srun;
  PodOptions pod;
};

struct Batch {
  std::filesystem::path file;      // as given
  std::filesystem::path work_dir;  // the file's folder, where the commands run; absolute
  std::filesystem::path folder;    // with a subfolder for each sweep; absolute
  bool warm_start = true;
  bool uses_slurm = false;
  std::optional<KubernetesPlace> kubernetes;
  std::optional<int> max_jobs;
  std::vector<BatchSweep> sweeps;
  std::vector<std::string> warnings;
};

// `folder`, unless empty, overrides the file's. Both throw InputError.
Batch load_batch(const std::filesystem::path& file, const std::filesystem::path& folder);

// Of a batch given by its file or its folder. Works even if the rest of the file is wrong by now.
std::filesystem::path batch_folder(const std::filesystem::path& file_or_folder);

// What lies in one sweep's folder. The job's files have the same names in both kinds of sweep.
struct BatchSweepFiles : SweepFiles {
  BatchSweepFiles(const std::filesystem::path& batch_folder, const std::string& name,
                  bool is_tune = false)
      : SweepFiles{batch_folder / name, is_tune ? "tune" : "tuner"} {}
  BatchSweepFiles(const Batch& batch, const BatchSweep& sweep)
      : BatchSweepFiles(batch.folder, sweep.name, sweep.is_tune) {}

  std::filesystem::path tuner_file() const { return folder / (stem + ".json"); }
  std::filesystem::path script() const { return folder / "job.sh"; }
  std::filesystem::path manifest() const { return folder / "job.json"; }
  std::filesystem::path log() const { return folder / "job.log"; }
};

}  // namespace partune::tuner
