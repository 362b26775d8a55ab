// Keeps trials from uploading, resuming, reporting to trackers and writing to real output folders.
// The settings that would are in configs/harmful_settings.yaml.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/command/bound_command.h"
#include "tuner/command/settings.h"

namespace partune::tuner {

// Without a preset nothing is known of the script, which may need its checkpoint or its tracker.
// Then only uploads and the trackers' own variables are switched off, and the rest is pointed out.
class TrialGuard {
 public:
  // Both must outlive it.
  TrialGuard(const Spec& spec, const BoundCommand& command);

  // Each switches what is harmful off. The first also overrides what Hydra's files say, and the
  // second returns whether it changed the value.
  void disarm(Words& words) const;
  bool disarm(const std::string& key, Node& value) const;

  // Those that keep trackers offline. A value may start with {trial_dir}.
  const std::map<std::string, std::string>& variables() const { return variables_; }

  // Looks at a trial's finished command and at all that it reads. Throws InputError for a harmful
  // setting that is left, or returns a warning if it is of a kind that is only pointed out.
  Words check(const storage::Launch& launch) const;

 private:
  struct Kind {
    std::string label;
    std::string harm;
    Words switches;
    Words names;
    Node off;
    bool is_enforced = false;
  };

  bool is_wanted(const std::string& key, const Node& value) const;
  const Kind* kind_of_setting(const std::string& key, const Node& value) const;
  void override_hydra(Words& words) const;
  std::optional<Node> harmless_value(const std::string& key, const Node& value) const;
  MemberVisit checker(std::string place, bool is_editable, Words& warnings) const;

  const Spec& spec_;
  const BoundCommand& command_;
  std::vector<Kind> kinds_;
  std::map<std::string, std::string> variables_;
};

}  // namespace partune::tuner
