// The user's own launcher line on record, and that line with a candidate's settings.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "launcher/environment.h"
#include "storage/records.h"
#include "tuner/record/withheld.h"

namespace partune::tuner {

// All of the line but the script's arguments.
struct LauncherLine {
  std::string folder;        // to change to first; empty to stay
  storage::Facts variables;  // that the user set for it, in front of it or in a script
  std::vector<std::string> unset;
  std::vector<std::string> head;
  std::vector<std::string> tool_args;
  storage::Facts launcher_variables;  // that the launcher would set for its workers
  bool is_from_script = false;
};

// `variables_read` are the PARTUNE_* variables that the script takes its settings from.
void record_launcher_line(const LauncherLine& line, std::span<const std::string> variables_read,
                          const Withheld& withheld, storage::Run& run);

// Says which of the values that the printed command needs are not in the user's shell.
void note_what_command_needs(const Withheld& withheld, std::span<const std::string> script_args,
                             storage::Run& run);

// What the user's own settings add to their command when they are written out, such as a degree of
// 1. These are the framework's defaults.
void record_defaults(const storage::Launch& restated, storage::Run& run);

// What the script's own parser has for the flags that the command lacks.
void add_defaults(std::span<const search::DeclaredOption> options, storage::Run& run);

// Those of the launch that the real job needs.
storage::Facts tuned_variables(const storage::Run& run, const storage::Launch& launch);

inline constexpr const char* kNotSet = "none";

struct SettingChange {
  std::string name;  // "--micro-batch-size", "ds.json: zero_optimization.stage", "OMP_NUM_THREADS"
  std::string before;  // kNotSet for a setting that was not there, and "on" for a switch that was
  std::string after;
};

// From the real job of the user's own settings to that of a candidate. One with equal values only
// states what the user's command leaves to the framework.
std::vector<SettingChange> changes_between(const storage::Run& run, const storage::Launch& own,
                                           const storage::Launch& tuned);

// One line for a POSIX shell. It
// fails, and names the variable, in a shell that lacks a withheld value.
std::string user_command(const storage::Run& run, const storage::Launch& tuned);

}  // namespace partune::tuner
