// The commands of the shell scripts that have started, and which of them can still follow which.
// It is read from their text, so it only proposes.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace partune::tuner {

class ScriptOutline {
 public:
  struct Command {
    std::string text;
    int script = 0;
    int function = 0;                           // 0 outside of any
    std::vector<std::pair<int, int>> branches;  // of each `if` and `case` around it, and which
    bool is_substituted = false;                // it has a $(...), whose output the script wants
  };

  void add(const std::string& script_text);

  // The first that runs the program without a launcher, by its name or by a variable that holds it.
  const Command* command_for(const std::string& name) const;
  // The one after so many others that give Python its code on the line or in a here-document.
  const Command* inline_python(int earlier_count) const;

  bool may_follow(const Command& now, const std::function<bool(const Command&)>& is_it) const;
  bool launcher_may_follow(const Command& now, const std::string& name) const;
  bool program_may_follow(const Command& now) const;  // a launcher, a script, or one with a path

 private:
  bool uses_variable_with(const Command& command,
                          const std::function<bool(const Command&)>& has_it) const;

  std::vector<Command> commands_;
  int script_count_ = 0;
};

}  // namespace partune::tuner
