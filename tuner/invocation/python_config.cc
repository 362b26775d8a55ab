#include "tuner/invocation/python_config.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <span>

#include "tuner/invocation/names.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using PythonTokens = std::span<const std::string>;

constexpr int kMostPythonFiles = 64;  // ends bases that name each other

int change_of_depth(const std::string& token) {
  if (token == "(" || token == "[" || token == "{") return 1;
  return token == ")" || token == "]" || token == "}" ? -1 : 0;
}

// Only those that are not indented, since others may or may not run.
std::vector<Words> python_statements(const std::string& text) {
  static const RE2 pattern(
      R"re((?s)((?:[ \t\r\f]|\\\r?\n|#[^\n]*)*))re"
      R"re((""".*?"""|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.]+|[=!<>]=|.|$))re",
      RE2::Latin1);
  std::vector<Words> statements;
  Words statement;
  bool is_indented = false;
  int depth = 0;
  re2::StringPiece rest(text);
  for (std::string space, token; RE2::Consume(&rest, pattern, &space, &token);) {
    if (!token.empty() && token != "\n") {
      if (statement.empty()) is_indented = !space.empty();
      depth += change_of_depth(statement.emplace_back(token));
    } else if (depth <= 0 && !statement.empty()) {
      if (!is_indented) statements.push_back(statement);
      statement.clear();
    }
    if (token.empty()) break;
  }
  return statements;
}

// At the separators outside brackets. None if a bracket closes that did not open here.
std::vector<PythonTokens> parts_between(PythonTokens tokens, std::string_view separator) {
  std::vector<PythonTokens> parts;
  std::size_t start = 0;
  int depth = 0;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    depth += change_of_depth(tokens[at]);
    if (depth < 0) return {};
    if (depth > 0 || tokens[at] != separator) continue;
    parts.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  if (start < tokens.size()) parts.push_back(tokens.subspan(start));
  return parts;
}

std::string unquoted_token(const std::string& token) {
  return token.starts_with('"') || token.starts_with('\'') ? token.substr(1, token.size() - 2)
                                                           : token;
}

void merge_over_base(Node& base, const Node& added) {
  for (const Node& member : added.children) {
    Node* old = base.find(member.key);
    const Node* replaces = member.find("_delete_");
    if (old && old->is_object() && member.is_object() && !(replaces && is_truthy(*replaces))) {
      merge_over_base(*old, member);
    } else {
      base.set(member.key, member);
    }
  }
}

// It knows literals, dicts, lists, earlier names and products. Anything else is null.
class PythonReader {
 public:
  Node read(const std::string& text, const std::filesystem::path& folder) {
    Node merged = Node::object();
    Node names = Node::object();
    for (const Words& statement : python_statements(text)) {
      if (statement.size() < 3 || statement[1] != "=") continue;
      const Node value = value_of(PythonTokens(statement).subspan(2), names, 0);
      if (statement[0] != "_base_") {
        set_name(names, statement[0], value);
        continue;
      }
      for (const Node& base : value.is_list() ? std::span(value.children) : std::span(&value, 1))
        merge_over_base(merged, read_base(folder / base.text));
      names.set("_base_", merged);
    }
    if (const Node* changed = names.find("_base_")) merged = *changed;
    names.erase("_base_");
    merge_over_base(merged, names);
    return merged;
  }

 private:
  // As in `_base_.train_dataloader.batch_size = 4`.
  static void set_name(Node& names, const std::string& name, const Node& value) {
    if (name.find('.') == std::string::npos) {
      names.set(name, value);
    } else if (find_key(names, name) != nullptr) {
      set_key(names, name, value, /*creates_parents=*/false);
    }
  }

  Node read_base(const std::filesystem::path& path) try {
    if (++files_read_ > kMostPythonFiles) return {};
    return read(read_text_file(path, kMostDocumentMib), path.parent_path());
  } catch (const InputError&) {
    return {};  // such as mmdet::_base_/default_runtime.py, which is in a package
  }

  Node value_of(PythonTokens tokens, const Node& names, std::size_t depth) {
    if (tokens.empty() || depth > kMostDocumentDepth) return {};
    if (tokens.size() == 1) return value_of_token(tokens.front(), names);
    if (const auto factors = parts_between(tokens, "*"); factors.size() > 1) {
      double product = 1;
      for (const PythonTokens factor : factors)
        product *= parse_number(value_of(factor, names, depth + 1).text).value_or(0);
      return product >= 1 && product < 1e9 ? Node::from_value(product) : Node{};
    }
    const bool is_call = tokens[0] == "dict" && tokens[1] == "(" && tokens.size() > 2;
    const bool is_list = tokens[0] == "[";
    if ((!is_call && !is_list && tokens[0] != "{") || change_of_depth(tokens.back()) >= 0)
      return {};
    Node node{.kind = is_list ? Node::Kind::kList : Node::Kind::kObject};
    const PythonTokens inside = tokens.first(tokens.size() - 1).subspan(is_call ? 2 : 1);
    for (const PythonTokens item : parts_between(inside, ",")) {
      if (is_list) {
        node.children.push_back(value_of(item, names, depth + 1));
      } else if (item.size() > 2 && item[1] == (is_call ? "=" : ":")) {
        node.set(unquoted_token(item[0]), value_of(item.subspan(2), names, depth + 1));
      }
    }
    return node;
  }

  Node value_of_token(const std::string& token, const Node& names) {
    if (token == "True" || token == "False") return Node::from_value(token == "True");
    if (const std::optional<double> number = parse_number(token)) return Node::from_value(*number);
    if (token.size() > 1 && unquoted_token(token) != token)
      return Node::from_value(unquoted_token(token));
    const Node* named = find_key(names, token);
    return named != nullptr && may_copy(*named) ? *named : Node{};
  }

  // Names that each use the last one twice would fill the memory.
  bool may_copy(const Node& node) {
    return ++values_copied_ < kMostDocumentValues &&
           std::ranges::all_of(node.children, [&](const Node& each) { return may_copy(each); });
  }

  int files_read_ = 0;
  std::size_t values_copied_ = 0;
};

Node python_files_on_line(const Invocation& command) {
  Node root = Node::object();
  for (const std::filesystem::path& path : command.files().other_files()) {
    for (const auto& [name, text] : command.files().foreign_files()) {
      if (path.extension() == ".py" && std::filesystem::path(name).lexically_normal() == path)
        merge_over_base(root, PythonReader().read(text, path.parent_path()));
    }
  }
  return root;
}

// A new override joins the line's last, so that one must belong to the flag.
bool has_place_after(const std::string& flag, std::span<const LineEntry> line) {
  const auto is_override = [](const LineEntry& entry) {
    return entry.form == LineEntry::Form::kOverride;
  };
  const auto is_the_flag = [&](const LineEntry& entry) { return same_option(entry.name, flag); };
  const auto backwards = line | std::views::reverse;
  const auto last = std::ranges::find_if(backwards, is_override);
  if (last == backwards.end()) return std::ranges::none_of(line, is_the_flag);
  const auto owner = std::find_if_not(last, backwards.end(), is_override);
  return owner != backwards.end() && is_the_flag(*owner) && owner->value_at() == 0;
}

}  // namespace

std::vector<GivenSetting> settings_of_python_config(const Invocation& command,
                                                    const std::string& flag) {
  if (!has_place_after(flag, command.line())) return {};
  std::vector<GivenSetting> settings;
  const Node root = python_files_on_line(command);
  for (const auto& [key, value] : members_below(root)) {
    // A plain variable has been copied into the dicts by the time that it is overridden.
    if (key.find('.') != std::string::npos)
      settings.push_back({{Place::kOverride, key}, key, *value});
  }
  return settings;
}

std::vector<GivenSetting> settings_of_script_variables(const Invocation& command) {
  const std::string& text = command.script().text;
  if (!RE2::PartialMatch(text, R"((?m)^exec\()") || text.find("add_argument") != std::string::npos)
    return {};
  const Node changed = python_files_on_line(command);
  std::vector<GivenSetting> settings;
  for (const Node& own : PythonReader().read(text, {}).children) {
    const Node* value = changed.find(own.key);
    settings.push_back({{Place::kOverride, "--" + own.key}, own.key, value ? *value : own});
  }
  return settings;
}

}  // namespace partune::tuner
