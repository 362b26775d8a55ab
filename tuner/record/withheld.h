// The values of a job that are neither stored nor shown, and where each came from.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/adopt/job_spotter.h"
#include "tuner/adopt/shell_variables.h"
#include "tuner/text/mask.h"

namespace partune::tuner {

// How a job came by its words and variables.
struct JobOrigin {
  launcher::Environment inherited;  // partune's own
  launcher::Call typed;             // with the VAR=value in front of it in its environment
  JobHints hints;
  JobCommand job;      // what the typed command led to
  Invocation command;  // that job's, as JobCommand::read gives it
};

// Of a command that is its own job, in our environment and folder.
JobOrigin plain_origin(JobCommand job, const std::filesystem::path& fallback_folder);

using storage::ValueSource;

// Added to the name of a variable whose value for the job is not the one that we inherited.
inline constexpr const char* kSecondValueSuffix = "_OF_JOB";

struct WithheldValue {
  std::string value;
  ValueSource source;
};

class Withheld {
 public:
  Withheld() = default;

  // The values that the tuner file searches stay open.
  explicit Withheld(const JobOrigin& origin, const std::string& spec_json = "");

  const std::map<std::string, WithheldValue>& values() const { return values_; }  // by name
  const Mask& mask() const { return mask_; }

  // Every value that was considered, open ones too. Of several with one name, the job's is first.
  const std::vector<NamedValue>& seen() const { return seen_; }

  // What to store for a variable that the user set for the job: its value, or a reference.
  std::string stored_value(const std::string& name, const std::string& value) const;

 private:
  bool is_public(const std::string& value) const;
  bool is_open(const std::string& name, const std::string& value) const;
  void note_public_texts(const JobOrigin& origin, const std::string& spec_json);
  void add_inherited(const JobOrigin& origin, const ShellVariables& shell);
  void add_set(const launcher::Environment& before, const launcher::Environment& after,
               ValueSource source);
  void add_unexported(const JobOrigin& origin, const ShellVariables& shell);
  std::string add(std::string name, const std::string& value, ValueSource source);

  std::map<std::string, WithheldValue> values_;
  Mask mask_;
  std::vector<NamedValue> seen_;
  std::map<std::pair<std::string, std::string>, std::string> names_;  // of set variables' values
  std::set<std::string> open_values_;   // searched ones, and numbers in the command
  std::set<std::string> whole_values_;  // the command's other words
  std::string public_text_;             // the paths that exist, and the names of the flags
};

// Changes every text that the launch passes on.
template <typename Change>
storage::Launch with_each_text(storage::Launch launch, const Change& change) {
  for (std::string& word : launch.program) word = change(word);
  for (std::string& word : launch.script_args) word = change(word);
  for (auto& [name, value] : launch.env) value = change(value);
  for (storage::ArgumentFile& file : launch.files) file.content = change(file.content);
  for (storage::Edit& edit : launch.edits) {
    for (std::string& word : edit.before) word = change(word);
    for (std::string& word : edit.after) word = change(word);
  }
  if (launch.output_dir) launch.output_dir = change(*launch.output_dir);
  return launch;
}

// As they are stored, and as they run.
std::vector<storage::Launch> hidden(std::vector<storage::Launch> launches, const Mask& mask);
std::vector<storage::Launch> revealed(std::vector<storage::Launch> launches,
                                      const storage::Facts& values);

}  // namespace partune::tuner
