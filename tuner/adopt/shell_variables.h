// What a shell script's text tells of the variables that it never exported.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace partune::tuner {

struct NamedValue {
  std::string name;
  std::string value;
  bool operator==(const NamedValue&) const = default;
};

class ShellVariables {
 public:
  // Reads the files that the text sources, and any .env, from the first of `folders` that has them.
  ShellVariables(std::string shell_text, std::vector<std::filesystem::path> folders);

  // Those that the script gives a value in its own text, and uses.
  const std::vector<NamedValue>& written() const { return written_; }

  // From sourced files, .env files, and NAME=$(cat FILE).
  const std::vector<NamedValue>& from_files() const { return from_files_; }

  // Of the job's flags and keys, those that the script fills with a command's output or with a
  // variable that it does not set itself. Each is named after that variable, or else after itself.
  std::vector<NamedValue> from_elsewhere(std::span<const NamedValue> settings,
                                         std::span<const std::string> exported) const;

  bool uses(const std::string& name) const;     // as $NAME or ${NAME...}
  bool assigns(const std::string& name) const;  // itself or in a file

 private:
  std::string read_named_file(const std::string& word) const;
  void read_sourced_files(const std::string& text, int depth);
  bool comes_from_elsewhere(const std::string& word, std::span<const std::string> exported,
                            int depth) const;

  std::string text_;
  std::vector<std::filesystem::path> folders_;
  std::vector<NamedValue> assignments_;  // as they are spelt
  std::vector<NamedValue> written_;
  std::vector<NamedValue> from_files_;
};

// "--hub-token" and "hub.token" give HUB_TOKEN.
std::string variable_name_for(const std::string& setting);

}  // namespace partune::tuner
