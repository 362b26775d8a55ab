// The user's command, read once: its words, the files that they lead to, and every setting in them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "launcher/environment.h"
#include "storage/records.h"
#include "tuner/invocation/argument_files.h"
#include "tuner/invocation/hydra_config.h"
#include "tuner/invocation/line.h"
#include "tuner/invocation/script_text.h"

namespace partune::tuner {

using storage::Place;

struct GivenSetting {
  Place place;  // where an edit of it goes
  // As it is spelt: "--num-workers", "data.workers". One inside what an option holds or names has
  // that option's name first: "deepspeed.zero_optimization.stage".
  std::string name;
  Node value;  // of a flag, its first word
  bool is_inside = false;
  bool is_bare_flag = false;
};

class Invocation {
 public:
  struct Source {
    std::string script;  // or a module
    Words args;
    launcher::Environment environment;
    std::string python;
    std::filesystem::path fallback_folder;  // for relative paths that the working folder lacks
  };

  Invocation() = default;  // where there is no command
  explicit Invocation(Source source);

  // One on record, with the files that it holds. Nothing is read from the disk.
  explicit Invocation(const storage::Launch& launch);

  // For edits: a file that the words need not name, and words that they append. Throws InputError.
  void require_file(const std::filesystem::path& path) { files_.require(path); }
  void follow_also(const Words& further_words);

  const Source& source() const { return source_; }
  const ScriptText& script() const { return script_; }
  const std::vector<LineEntry>& line() const { return line_; }
  const ArgumentFiles& files() const { return files_; }
  const HydraConfig& hydra() const { return hydra_; }

  // Only those that count: the line overrules the files of options, and the last word an earlier.
  const std::vector<GivenSetting>& settings() const { return settings_; }

  // Failing its whole name, a setting is found by its key inside DeepSpeed's file and the like, and
  // a name in capitals among the variables. VARIABLE.key is a key of the file that it names.
  std::optional<GivenSetting> find(const std::string& name) const;

  // Failing its whole name, an option is found by the last part of a name on the line.
  std::optional<GivenSetting> find_option(const std::string& name) const;

  // The file that the arguments start with, perhaps after a word such as "train".
  std::optional<std::string> leading_file() const;

 private:
  void list_settings();
  void list_inside(const GivenSetting& holder, std::vector<std::size_t>& listed_files);

  Source source_;
  ScriptText script_;
  std::vector<LineEntry> line_;
  ArgumentFiles files_;
  HydraConfig hydra_;
  std::vector<GivenSetting> settings_;
};

}  // namespace partune::tuner
