// The files of one trial on one machine: its private view, and the folders that it saves into. A
// model takes gigabytes, so all go when the trial ends, also if partune is killed.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "launcher/confine/file_view.h"
#include "tuner/run/job_source.h"

namespace partune::tuner {

class TrialFiles {
 public:
  // An output folder that is there already is not ours, and is never removed.
  explicit TrialFiles(const NodeJob& job);

  const launcher::FileView* view() const { return view_ ? &*view_ : nullptr; }  // if confined

  // What it has written or removed beside its output folders.
  std::vector<launcher::FileChange> discarded() const;

  // All that it has written, by folder and extension. A name with a digit becomes "*", since it may
  // hold a step or a date.
  std::map<std::string, double> saved_bytes() const;

  // The user's files that it has read and not written, other than code and caches.
  std::vector<std::filesystem::path> inputs() const;

 private:
  void make_real_outputs(const std::vector<std::filesystem::path>& folders, bool are_kept);

  bool is_input(const std::filesystem::path& file) const;

  std::vector<std::filesystem::path> outputs_;  // each is one node's, within one of the trial's
  std::filesystem::path own_folder_;
  std::optional<launcher::Janitor> janitor_;
  std::optional<launcher::FileView> view_;
};

// Removes what trials have left whose partune was killed along with its helpers, as when a job is
// cancelled. Only for the holder of the sweep's lock, before it starts a trial.
void remove_abandoned_files(const std::filesystem::path& views, bool keeps_output);

}  // namespace partune::tuner
