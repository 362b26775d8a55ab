// What a run keeps so that its trials can be run, printed and recognised again. A run of an older
// partune, or an imported one, has the default of whatever it did not record.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace partune::storage {

using Facts = std::map<std::string, std::string>;

// How a single trial is read and when it ends.
struct Measuring {
  struct Echo {
    std::string regex;
    std::string expected;  // an expression
    bool operator==(const Echo&) const = default;
  };

  std::string metric_regex;
  std::string metric_file;
  std::optional<std::int64_t> metric_average_window;
  std::string step_unit;  // what one step of the log works through; empty if nothing tells
  std::optional<std::int64_t> min_steps;
  std::optional<std::int64_t> long_trial_steps;
  std::optional<double> long_trial_s;
  std::optional<double> time_limit_s;
  bool early_stop = false;
  bool ignores_hangs = false;
  std::map<std::string, Echo> echoes;  // by the setting's name
  bool operator==(const Measuring&) const = default;
};

// What trials, and the lines of a script before its launcher, do with files.
struct Writing {
  std::vector<std::string> output_options;
  bool keeps_trial_output = false;
  std::vector<std::string> writable;
  bool script_writes_files = false;
  bool operator==(const Writing&) const = default;
};

// The user's launcher line, without the script's arguments. Withheld values are references.
struct UsersLine {
  std::string head;                     // for a shell: the launcher, its flags and the script
  std::vector<std::string> head_needs;  // the withheld values in the head
  std::vector<std::string> tool_args;   // if the head is a tool's, which makes the script's of them
  std::string folder;                   // to change to first; empty to stay
  std::vector<std::string> unset;
  Facts variables;  // that the user set for the job
  std::vector<std::string>
      variables_read;  // the PARTUNE_* ones that the script takes settings from
  Facts defaults;      // of the settings that the user's command leaves out
  bool operator==(const UsersLine&) const = default;
};

enum class ValueSource {
  kInherited,  // nothing shows that the job reads it
  kRead,       // inherited, and named in the training script or the shell script
  kGiven,      // typed, or written in a file of the user's
  kScript,     // what the typed command works out on its way to the launcher
};

// What tells whether a withheld value is still the same.
struct Digests {
  struct OfValue {
    ValueSource source = ValueSource::kGiven;
    std::string digest;
    bool operator==(const OfValue&) const = default;
  };

  std::string salt;
  std::map<std::string, OfValue> values;  // by the variable's name
  Facts defining;                         // of those defining facts that hold a withheld value
  bool operator==(const Digests&) const = default;
};

// The command as it was typed, where only running it again gives the job its values or its files.
// Withheld values are references.
struct TypedCommand {
  std::vector<std::string> words;
  Facts variables;  // typed in front of it
  std::string folder;
  std::string named_job;              // the script that the user called the job
  std::vector<std::string> varied;    // the names that the user searches
  std::vector<std::string> job_args;  // that it gave its job
  bool operator==(const TypedCommand&) const = default;
};

// Of a file that trials read.
struct InputStamp {
  bool is_generated = false;  // by the script's early lines
  std::string content;        // its size, and its checksum or time
  bool operator==(const InputStamp&) const = default;
};
using InputStamps = std::map<std::string, InputStamp>;  // by the path from the working folder

struct RunSettings {
  Measuring measuring;
  Writing writing;
  UsersLine line;
  Digests digests;
  TypedCommand typed;
  std::string script_sources;  // a short digest of what the typed command had to go on
  InputStamps inputs;
  std::optional<double> gpu_hour_price;
  bool operator==(const RunSettings&) const = default;
};

// The names and values of the "setting" rows of run_facts. Reading ignores a name that it does not
// know, and throws std::exception for a number that is none.
Facts to_rows(RunSettings settings);
RunSettings settings_from_rows(const Facts& rows);

}  // namespace partune::storage
