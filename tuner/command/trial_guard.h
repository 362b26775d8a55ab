// Keeps trials from uploading, resuming and reporting to trackers. The settings that would are in
// configs/harmful_settings.yaml.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tuner/invocation/draft.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

// Without a preset nothing is known of the script, which may need its checkpoint or its tracker.
// Then only uploads and the trackers' own variables are switched off, and the rest is pointed out.
class TrialGuard {
 public:
  // Both must outlive it.
  TrialGuard(const Spec& spec, const Invocation& command, bool may_resume);

  // For a trial's command with all its other settings. Returns a warning for each harmful setting
  // that is only pointed out. Throws InputError for one in a file that cannot be edited.
  Words disarm(Draft& draft, const std::filesystem::path& own_folder) const;

 private:
  struct Kind {
    std::string harm;
    Words switches;
    Words names;
    Node off;
    bool is_enforced = false;
  };

  const Kind* kind_of_setting(const std::string& key, const Node& value) const;
  std::string describe(const Draft::Seen& seen, const Kind& kind, std::string_view remedy) const;
  void check_foreign_files(const Draft& draft, Words& warnings) const;

  const Spec& spec_;
  const Invocation& command_;
  std::vector<Kind> kinds_;
  storage::Facts variables_;  // that keep trackers offline; a value may start with {trial_dir}
};

}  // namespace partune::tuner
