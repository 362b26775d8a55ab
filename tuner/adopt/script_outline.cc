#include "tuner/adopt/script_outline.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "launcher/starters.h"
#include "launcher/text.h"

namespace partune::tuner {
namespace {

using Command = ScriptOutline::Command;

// Takes a here-document off the text, which has just passed the line that opens it.
void skip_here_document(const std::string& line, std::string_view& text) {
  static const RE2 opening(R"((?:^|[^<])<<-?\s*['"\\]?(\w+))");
  static const RE2 feeds_shell(R"((^|[\s/])(ba|z|da)?sh\s)");
  std::string last_line;
  if (!RE2::PartialMatch(line, opening, &last_line) || RE2::PartialMatch(line, feeds_shell)) return;
  for (bool is_last = false; !is_last && !text.empty();) {
    const std::string_view each = text.substr(0, text.find('\n'));
    is_last = launcher::trim(each) == last_line;
    text.remove_prefix(std::min(each.size() + 1, text.size()));
  }
}

// Cut at semicolons and line ends, without comments. The end of a branch of `case` is one too.
std::vector<std::string> commands_in(std::string_view text) {
  std::vector<std::string> commands(1);
  std::string line;
  char quote = 0;
  while (!text.empty()) {
    const char letter = text.front();
    text.remove_prefix(1);
    std::string& command = commands.back();
    if (letter == '\\' && quote != '\'' && !text.empty()) {
      command += text.front() == '\n' ? ' ' : text.front();
      text.remove_prefix(1);
    } else if (quote == 0 && letter == '#' && (command.empty() || std::isspace(command.back()))) {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (quote == 0 && (letter == '\n' || letter == ';')) {
      line += command + ";";
      if (letter == ';' && text.starts_with(';')) commands.emplace_back(";;");
      if (letter == '\n') skip_here_document(std::exchange(line, ""), text);
      commands.emplace_back();
    } else {
      if (letter == quote || (quote == 0 && (letter == '"' || letter == '\''))) quote ^= letter;
      command += letter;
    }
  }
  return commands;
}

// The variable, if the command does nothing but set one.
std::string assigned_by(const Command& command) {
  static const RE2 assignment(
      R"((?s)(?:(?:export|local|readonly|declare(?: -\w+)?)\s+)?(\w+)\+?=(?:"[^"]*"|'[^']*'|\(.*\)|[^\s"'])*)");
  std::string name;
  RE2::FullMatch(command.text, assignment, &name);
  return command.is_substituted ? "" : name;
}

bool names_launcher(const Command& command) {
  return launcher::find_starter_line(command.text).has_value();
}

auto naming(const std::string& name) {
  return [name, pattern = R"((^|[^\w.-]|:-))" + RE2::QuoteMeta(name) +
                          R"(($|[^\w.-]))"](const Command& command) {
    return !name.empty() && command.text.find(name) != std::string::npos &&
           RE2::PartialMatch(command.text, pattern);
  };
}

bool are_alternatives(const Command& one, const Command& other) {
  const auto [mine, theirs] = std::ranges::mismatch(one.branches, other.branches);
  return mine != one.branches.end() && theirs != other.branches.end() &&
         mine->first == theirs->first;
}

}  // namespace

void ScriptOutline::add(const std::string& script_text) {
  static const RE2 function_start(R"(^(function\s+[\w-]+\s*(\(\))?|[\w-]+\s*\(\))\s*\{?\s*)");
  static const RE2 opening_word(R"(^(then|do|else|\{|[^\s()]+\))(\s+|$))");
  Command place{.script = ++script_count_};
  int construct_count = 0;
  for (const std::string& piece : commands_in(script_text)) {
    std::string text(launcher::trim(piece));
    if (RE2::Replace(&text, function_start, "")) place.function = ++construct_count;
    const auto first_word = [&] { return text.substr(0, text.find_first_of(" \t")); };
    auto& branches = place.branches;
    if (!branches.empty() && (first_word() == "else" || first_word() == "elif" || text == ";;"))
      ++branches.back().second;
    if (text.find("$(") > text.find(')')) RE2::Replace(&text, opening_word, "");
    if (text.starts_with("then ") || text.starts_with("do ") || text.starts_with("else "))
      RE2::Replace(&text, opening_word, "");
    if (!branches.empty() && (first_word() == "fi" || first_word() == "esac")) branches.pop_back();
    if (first_word() == "}") place.function = 0;
    if (!text.empty()) {
      commands_.emplace_back(place).text = text;
      commands_.back().is_substituted = RE2::PartialMatch(text, R"((\$\(|`)\s*\S*(python|PYTHON))");
    }
    if (first_word() == "if" || first_word() == "case") branches.emplace_back(++construct_count, 0);
  }
}

bool ScriptOutline::uses_variable_with(const Command& command,
                                       const std::function<bool(const Command&)>& has_it) const {
  static const RE2 reference(R"(\$\{?(\w+))");
  re2::StringPiece rest(command.text);
  for (std::string name; RE2::FindAndConsume(&rest, reference, &name);) {
    const auto sets_it = [&](const Command& each) {
      return each.text.find(name) != std::string::npos && assigned_by(each) == name && has_it(each);
    };
    if (std::ranges::any_of(commands_, sets_it)) return true;
  }
  return false;
}

const Command* ScriptOutline::command_for(const std::string& name) const {
  static const RE2 only_mentions(R"(^(echo|printf|cp|mv|rm|ls|cat|sed|chmod|test|if \[|\[)\b)");
  const auto found = std::ranges::find_if(commands_, [&](const Command& command) {
    return assigned_by(command).empty() && !RE2::PartialMatch(command.text, only_mentions) &&
           (naming(name)(command) || uses_variable_with(command, naming(name))) &&
           !names_launcher(command);
  });
  return found == commands_.end() ? nullptr : &*found;
}

const Command* ScriptOutline::inline_python(int earlier_count) const {
  static const RE2 gives_code(R"((?i)python[\w.}"]*\s+(-[uBsSI]\s+)*(-\w*c\s|-\s|-?$|<<))");
  for (const Command& command : commands_) {
    if (RE2::PartialMatch(command.text, gives_code) && earlier_count-- == 0) return &command;
  }
  return nullptr;
}

bool ScriptOutline::may_follow(const Command& now,
                               const std::function<bool(const Command&)>& is_it) const {
  bool has_left = now.text.starts_with("exec ");
  for (const Command& other : commands_) {
    if (other.script > now.script) continue;  // one that it has called, and that has ended
    const bool is_elsewhere = other.script != now.script || other.function != now.function;
    if (!is_elsewhere && (&other < &now || has_left || are_alternatives(now, other))) continue;
    // Of a line that is joined by &&, the part after ours may follow.
    const std::size_t joint = now.text.rfind("&&");
    if (&other == &now && joint == std::string::npos) continue;
    if (&other == &now ? is_it({.text = now.text.substr(joint)})
                       : assigned_by(other).empty() && is_it(other))
      return true;
    has_left |= !is_elsewhere && other.branches == now.branches && other.text.starts_with("exit");
  }
  return false;
}

bool ScriptOutline::launcher_may_follow(const Command& now, const std::string& name) const {
  return may_follow(now, [&](const Command& other) {
    // Two functions that run one script are two ways of doing so.
    const bool is_other_way = other.function != now.function && naming(name)(other);
    static const RE2 evaluates(R"([\s/](\w*eval\w*|test\w*|infer\w*|predict\w*)(\.py|\s|$))");
    static const RE2 trains("train|fine_?tun|sft");
    if (RE2::PartialMatch(other.text, evaluates) && !RE2::PartialMatch(other.text, trains))
      return false;
    return !is_other_way && (names_launcher(other) || uses_variable_with(other, names_launcher));
  });
}

bool ScriptOutline::program_may_follow(const Command& now) const {
  static const RE2 starts_program(
      R"((?i)\w\.(py|sh)\b|python[\w.}"]*\s|(train|fit|sft|finetune)(\s|$)|^(&&\s*|\w+=\S*\s+)*(\.?\.?/|\$)\S*(\s|$))");
  static const RE2 only_tells(R"(^(echo|printf|cp|mv|rm|ls|cat|mkdir|touch|cd)\b)");
  return launcher_may_follow(now, "") || may_follow(now, [](const Command& other) {
           return RE2::PartialMatch(other.text, starts_program) &&
                  !RE2::PartialMatch(other.text, only_tells);
         });
}

}  // namespace partune::tuner
