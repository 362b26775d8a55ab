// run_cmd applied to one user's command: which of its rules concern it, and what each writes for a
// candidate.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/invocation/draft.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

struct BoundRules {
  // Reads the files that the rules edit. Rules that cannot reach the script are dropped. Throws
  // InputError.
  BoundRules(const Spec& spec, Invocation users_command);

  // `own_folder` is what {trial_dir} stands for. Throws InputError if a file has no place for it.
  void apply(const EditRule& rule, Node value, const std::filesystem::path& own_folder,
             Draft& draft) const;

  Invocation command;
  RunCmd run_cmd;
  std::optional<std::string> home;          // the file that takes options which the command lacks
  std::vector<std::string> unnamed_files;   // edited by run_cmd, but not on the command line
  std::vector<std::string> absent_options;  // that would have named a file to edit
};

// Nothing if the rule does not apply. Throws InputError if its map lacks the value.
std::optional<Node> rule_value(const EditRule& rule, const search::Scope& scope);

// Whether the rule's effect depends on that dimension itself, not merely on a derived figure.
bool carries(const EditRule& rule, const std::string& dimension);

}  // namespace partune::tuner
