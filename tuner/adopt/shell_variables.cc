#include "tuner/adopt/shell_variables.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "launcher/text.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestShellNesting = 4;
constexpr std::uintmax_t kLargestVariablesFile = 1 << 20;

// One word of a shell, with its quotes and substitutions.
constexpr const char* kShellWord =
    R"re(((?:"(?:\$\([^()]*\)|[^"\\]|\\.)*"|'[^']*'|\$\([^()]*\)|`[^`]*`|\\.|[^\s;&|"'])+))re";

std::vector<NamedValue> shell_assignments(const std::string& text, const char* equals) {
  const RE2 assignment(
      std::string(R"((?m)(?:^|;|&&|\|\|)[ \t]*(?:(?:export|local|readonly|declare) +(?:-\w+ +)?)?)")
              .append(R"(([A-Za-z_]\w*))")
              .append(equals) +
          kShellWord,
      RE2::Latin1);
  std::vector<NamedValue> found;
  re2::StringPiece rest(text);
  for (NamedValue each; RE2::FindAndConsume(&rest, assignment, &each.name, &each.value);)
    found.push_back(each);
  return found;
}

std::string without_shell_quotes(std::string_view word) {
  std::string text;
  char quote = 0;
  for (std::size_t at = 0; at < word.size(); ++at) {
    const char letter = word[at];
    const bool escapes = letter == '\\' && quote != '\'' && at + 1 < word.size() &&
                         (quote == 0 || std::string_view("\"\\$`").find(word[at + 1]) < 4);
    if (escapes) {
      text += word[++at];
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (letter == quote) {
      quote = 0;
    } else {
      text += letter;
    }
  }
  return text;
}

bool is_expanded(std::string word) {
  static const RE2 inert(R"(^'[^']*'|\\.)", RE2::Latin1);
  RE2::GlobalReplace(&word, inert, "");
  return word.find_first_of("$`") != std::string::npos;
}

}  // namespace

ShellVariables::ShellVariables(std::string shell_text, std::vector<fs::path> folders)
    : text_(std::move(shell_text)), folders_(std::move(folders)) {
  if (!text_.empty()) assignments_ = shell_assignments(text_, "=");
  for (const auto& [name, word] : assignments_) {
    static const RE2 with_default(R"re("?\$\{\w+:?[-=]([^$`]*)\}"?)re", RE2::Latin1);
    static const RE2 file_content(R"re("?(?:\$\(|`) *(?:cat |<) *([^|]+?) *[)`]"?)re", RE2::Latin1);
    std::string part = word;
    if (RE2::FullMatch(word, file_content, &part)) {
      from_files_.push_back({name, std::string(launcher::trim(read_named_file(part)))});
    } else if ((!is_expanded(word) || RE2::FullMatch(word, with_default, &part)) && uses(name)) {
      written_.push_back({name, without_shell_quotes(part)});
    }
  }
  static const RE2 inline_default(R"re(\$\{(\w+):?[-=]["']?([^$`"'}]+)["']?\})re", RE2::Latin1);
  re2::StringPiece rest(text_);
  for (NamedValue each; RE2::FindAndConsume(&rest, inline_default, &each.name, &each.value);)
    written_.push_back(each);
  // Many trainers load a .env themselves.
  read_sourced_files(text_ + "\n. .env\n", 0);
}

// Empty if there is no such file. Where its folder is an expression, its name is tried alone.
std::string ShellVariables::read_named_file(const std::string& word) const {
  static const RE2 home(R"(^(~|\$HOME|\$\{HOME\})/)");
  std::string name = without_shell_quotes(word);
  for (const auto& [variable, value] : written_) {
    if (name == "$" + variable || name == "${" + variable + "}") name = value;
  }
  if (const char* folder = std::getenv("HOME"); folder && RE2::Replace(&name, home, ""))
    name = fs::path(folder) / name;
  if (const std::size_t dollar = name.rfind('$'); dollar != std::string::npos)
    name.erase(0, name.find('/', dollar) + 1);
  for (const fs::path& folder : folders_) {
    const fs::path path = folder / name;
    if (is_readable_file(path) && size_of_file(path) <= kLargestVariablesFile)
      return read_file(path);
  }
  return "";
}

void ShellVariables::read_sourced_files(const std::string& text, int depth) {
  static const RE2 sourcing(
      std::string(R"((?m)(?:^|[;&|{(]|then|else)[ \t]*(?:\.|source) +)") + kShellWord, RE2::Latin1);
  re2::StringPiece rest(text);
  for (std::string word; RE2::FindAndConsume(&rest, sourcing, &word);) {
    const std::string content = read_named_file(word);
    if (content.empty()) continue;
    for (const auto& [name, value] : shell_assignments(content, " *= *"))
      from_files_.push_back({name, without_shell_quotes(value)});
    if (depth < kDeepestShellNesting) read_sourced_files(content, depth + 1);
  }
}

bool ShellVariables::uses(const std::string& name) const {
  for (const std::string& use : {"$" + name, "${" + name}) {
    for (auto at = text_.find(use); at != std::string::npos; at = text_.find(use, at + 1)) {
      const auto next = static_cast<unsigned char>(text_[at + use.size()]);
      if (!std::isalnum(next) && next != '_') return true;
    }
  }
  return false;
}

bool ShellVariables::assigns(const std::string& name) const {
  return text_.find(" " + name + "=") != std::string::npos ||
         std::ranges::count(assignments_, name, &NamedValue::name) > 0 ||
         (!text_.empty() && std::ranges::count(from_files_, name, &NamedValue::name) > 0);
}

bool ShellVariables::comes_from_elsewhere(const std::string& word,
                                          std::span<const std::string> exported, int depth) const {
  static const RE2 command(R"((?:\$\(|`) *([\w./<-]+))", RE2::Latin1);
  static const RE2 harmless("date|pwd|cd|dirname|basename|realpath|hostname|whoami|nproc|git");
  static const RE2 variable(R"(\$\{?([A-Za-z_]\w*))", RE2::Latin1);
  if (!is_expanded(word) || depth > kDeepestShellNesting) return false;
  re2::StringPiece rest(word);
  for (std::string name; RE2::FindAndConsume(&rest, command, &name);) {
    if (!RE2::FullMatch(name, harmless)) return true;
  }
  rest = word;
  for (std::string name; RE2::FindAndConsume(&rest, variable, &name);) {
    bool is_known = name == "RANDOM" || std::ranges::count(exported, name) > 0 ||
                    text_.find("for " + name + " in") != std::string::npos;
    for (const NamedValue& assignment : assignments_) {
      if (assignment.name != name) continue;
      if (comes_from_elsewhere(assignment.value, exported, depth + 1)) return true;
      is_known = true;
    }
    if (!is_known) return true;
  }
  return false;
}

std::vector<NamedValue> ShellVariables::from_elsewhere(
    std::span<const NamedValue> settings, std::span<const std::string> exported) const {
  static const RE2 one_variable(R"re("?\$\{?([A-Za-z_]\w*)\}?"?,?)re");
  std::vector<NamedValue> found;
  for (const auto& [setting, value] : settings) {
    if (text_.find(setting) == std::string::npos) continue;
    const RE2 filled(R"((?:^|[\s"'({,]))" + RE2::QuoteMeta(setting) +
                         (setting.starts_with('-') ? R"((?:=|(?:\s|\\\n)+))" : R"("? *[:=] *)") +
                         kShellWord,
                     RE2::Latin1);
    re2::StringPiece rest(text_);
    for (std::string word; RE2::FindAndConsume(&rest, filled, &word);) {
      const bool is_its_default = word.find("-" + value + "}") != std::string::npos;
      if (is_its_default || !comes_from_elsewhere(word, exported, 0)) continue;
      std::string name = variable_name_for(setting);
      RE2::FullMatch(word, one_variable, &name);
      if (RE2::PartialMatch(text_, R"(\$\{)" + RE2::QuoteMeta(name) + ":?[-=]\"?" +
                                       RE2::QuoteMeta(value) + R"("?\})"))
        continue;
      found.push_back({name, value});
    }
  }
  return found;
}

std::string variable_name_for(const std::string& setting) {
  std::string name = launcher::to_upper(setting);
  std::ranges::replace_if(name, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
  name.erase(0, name.find_first_not_of("_0123456789"));
  return name.empty() ? "VALUE" : name;
}

}  // namespace partune::tuner
