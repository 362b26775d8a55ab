#include "tuner/invocation/foreign_settings.h"

#include <re2/re2.h>

#include <map>

#include "tuner/invocation/line.h"
#include "tuner/invocation/names.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

Node settings_in_text(std::string_view text, bool only_literals) {
  static const RE2 heading(R"(\[+\s*([\w.-]+)\s*\]+)");
  static const RE2 assignment(R"(["']?([\w./-]+)["']?\s*[=:]\s*(.*))");
  static const RE2 wrapping(R"(^[\s"'\[]+|[\s"',\]]+$)");
  Node root = Node::object();
  const auto add = [&](std::string key, Node value) {
    root.children.emplace_back(std::move(value)).key = std::move(key);
  };
  std::string section;
  Words flags;
  for (const std::string& whole : launcher::split(text, '\n')) {
    const std::string line(trim(whole.substr(0, whole.find('#'))));
    std::string key;
    std::string value;
    if (line.starts_with("--") ||
        (!flags.empty() && line.find_first_of("=:") == std::string::npos)) {
      std::ranges::move(launcher::split(line, ' '), std::back_inserter(flags));
    } else if (RE2::FullMatch(line, heading, &key)) {
      section = key + ".";
    } else if (RE2::FullMatch(line, assignment, &key, &value) &&
               (!only_literals || value.find_first_of("\"'") == 0 || value.starts_with("True"))) {
      RE2::GlobalReplace(&value, wrapping, "");
      add(section + key, value_of_word(value));
    }
  }
  for (LineEntry& entry : split_line(flags)) {
    if (!entry.name.empty()) add(plain_name(entry.name), std::move(entry.value));
  }
  return root;
}

}  // namespace partune::tuner
