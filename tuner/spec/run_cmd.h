// How a candidate reaches the script: the tuner file's run_cmd, checked and typed.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "search/space/expression.h"
#include "tuner/text/document.h"

namespace partune::tuner {

// How one value reaches the command line, an argument file or the environment. A flag or switch
// without dashes is an option, which goes wherever the command has it.
struct EditRule {
  enum class Form {
    kWords,   // appends `before`, the value if there is one, and `after`
    kFlag,    // replaces the flag `target`; null removes it
    kSwitch,  // the flag `target` is there if the value is true, and not otherwise

    kOverride,    // replaces the word "target=value", or appends one; null removes it
    kSubcommand,  // tyro's word "target:value", which follows all other flags
    kAssignment,  // of Python code to the field `target` of what the config function returns
    kEnv,         // the variable `target`
    kFile,        // `key` in the file `target`
    kNamedFile,   // `key` in the file that the option `target` names
  };
  std::string label;  // for messages: "run_cmd.mp_degree"
  Form form = Form::kWords;
  std::string target;
  std::string key;  // dotted
  std::vector<std::string> before;
  std::vector<std::string> after;
  bool takes_list = false;  // the flag that is replaced may be followed by several words
  // Written as a list, like Paddle's: null is a value like any other, and parents must exist.
  bool literal = false;

  // The value is the first of these three that is there, looked up in `map`, after `prefix`.
  std::optional<search::Expression> expression;
  std::vector<std::string> refined_operators;
  std::optional<Node> constant;
  Node map;
  std::string prefix;

  std::optional<search::Expression> when;
  std::string preset_entry;  // its name under a preset's stage: "logging"; empty for the user's own
  std::string because;       // why it takes a setting of the user's away
};

// The extra dimension that marks dp_estimation's paired trials, for sharding_overlap's edits.
inline constexpr std::string_view kOverlapDimension = "sharding_overlap";

inline bool is_paired(const search::Config& config) {
  return std::holds_alternative<bool>(config.get(kOverlapDimension));
}

struct RunCmd {
  // Applied in this order.
  std::vector<EditRule> dimensions;
  std::vector<EditRule> search_stage;
  std::vector<EditRule> run_best_stage;
  std::vector<EditRule> sharding_overlap;

  std::vector<std::string> output_dir_options{"output_dir"};
  std::vector<std::string> checkpoint_options;  // where the job may find a checkpoint to load
  std::vector<std::string> variables_read;      // dimensions that the script takes from PARTUNE_*
  std::vector<std::string> allowed_in_trials;   // harmful settings, or kinds of them
  std::vector<std::string> writable;            // paths that trials write for real
  bool passes_local_rank = false;
  bool keeps_trial_output = false;
  bool edit_in_place = false;
  bool output_in_trial_folder = false;  // rather than below the user's own output folder
};

}  // namespace partune::tuner
