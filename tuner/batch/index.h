// What a batch's folder remembers beside its sweeps' own databases.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/batch/pod_options.h"

namespace partune::tuner {

struct BatchIndex {
  struct Entry {
    std::string name;
    std::string definition;  // a checksum of what the sweep runs
    bool is_tune = false;
    // The database's last run when the sweep was last started. Only a later one speaks for it.
    std::int64_t earlier_run = 0;
    bool is_started = false;
    bool is_cancelled = false;
  };
  std::vector<Entry> sweeps;  // in the file's order
  std::string current;        // the sweep started last
  // Where its jobs were last submitted, if anywhere.
  bool is_in_slurm = false;
  std::optional<KubernetesPlace> kubernetes;

  Entry* find(const std::string& name);
};

// Empty if the batch has never run. Throws InputError.
BatchIndex read_index(const std::filesystem::path& folder);
void write_index(const std::filesystem::path& folder, const BatchIndex& index);

// For storage::SweepLock: held while sweeps are being submitted, or run here.
inline std::filesystem::path batch_lock(const std::filesystem::path& folder) {
  return folder / ".batch";
}

}  // namespace partune::tuner
