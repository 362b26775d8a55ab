#include "tuner/text/document_writer.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "tuner/text/document_builder.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kIndent = 2;

// JSON's double quotes, which are YAML's too.
std::string in_quotes(std::string_view text) {
  std::string written = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      written += {'\\', letter};
    } else if (letter == '\n') {
      written += "\\n";
    } else if (std::iscntrl(static_cast<unsigned char>(letter))) {
      written += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      written += letter;
    }
  }
  return written + "\"";
}

std::string json_scalar(const Node& node) {
  return node.is_null() ? "null" : node.is_text() ? in_quotes(node.text) : node.text;
}

// Without an indent: on one line, and with NaN and Infinity as text.
std::string to_json(const Node& node, std::optional<std::size_t> indent) {
  if (node.kind == Node::Kind::kNumber && !indent && !is_json_number(node.text)) {
    return in_quotes(node.text);
  }
  if (node.is_scalar()) return json_scalar(node);
  const bool is_flat = node.children.empty() ||
                       (node.is_list() && std::ranges::all_of(node.children, &Node::is_scalar));
  const bool on_one_line = !indent || is_flat;
  const auto inner = indent ? std::optional(*indent + kIndent) : std::nullopt;
  std::vector<std::string> parts;
  parts.reserve(node.children.size());
  for (const Node& child : node.children) {
    parts.push_back((on_one_line ? "" : "\n" + std::string(*inner, ' ')) +
                    (node.is_object() ? in_quotes(child.key) + ": " : "") + to_json(child, inner));
  }
  const std::string body =
      on_one_line ? join(parts, ", ") : join(parts, ",") + "\n" + std::string(*indent, ' ');
  return node.is_object() ? "{" + body + "}" : "[" + body + "]";
}

// No reader of YAML takes it for anything but text.
bool needs_no_quotes(const std::string& text) {
  static const RE2 word(R"([A-Za-z_][\w-]*)");
  return RE2::FullMatch(text, word) && !to_bool(text) && to_lower(text) != "null";
}

std::string key_text(const Node& member, Syntax syntax) {
  static const RE2 toml_word(R"([\w-]+)");
  const bool is_bare = syntax == Syntax::kYaml
                           ? member.plain_key || needs_no_quotes(member.key)
                           : syntax == Syntax::kToml && RE2::FullMatch(member.key, toml_word);
  return is_bare ? member.key : in_quotes(member.key);
}

std::string tag_text(const Node& node) {
  return node.tag.starts_with('!') ? node.tag : "!<" + node.tag + ">";
}

// What follows a key's colon or an item's dash.
void write_yaml_value(const Node& node, std::size_t indent, std::string& out) {
  if (node.children.empty()) {
    out += " " + value_text(node, Syntax::kYaml);
  } else if (!node.tag.empty()) {
    out += " " + tag_text(node);
  }
  for (const Node& child : node.children) {
    out += "\n" + std::string(indent, ' ') +
           (node.is_object() ? key_text(child, Syntax::kYaml) + ":" : "-");
    write_yaml_value(child, indent + kIndent, out);
  }
}

}  // namespace

std::string value_text(const Node& value, Syntax syntax) {
  const std::string tag = value.tag.empty() ? "" : tag_text(value) + " ";
  if (value.is_scalar()) {
    const bool is_plain = (value.plain && value.text.find('\n') == std::string::npos) ||
                          (syntax == Syntax::kYaml && needs_no_quotes(value.text));
    return tag + (is_plain && syntax != Syntax::kJson ? value.text : json_scalar(value));
  }
  std::vector<std::string> parts;
  parts.reserve(value.children.size());
  for (const Node& child : value.children)
    parts.push_back(value.is_object() ? member_text(child, syntax) : value_text(child, syntax));
  return tag + (value.is_object() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]");
}

std::string member_text(const Node& member, Syntax syntax) {
  return key_text(member, syntax) + (syntax == Syntax::kToml ? " = " : ": ") +
         value_text(member, syntax);
}

std::string write_document(const Node& root, Syntax syntax) {
  if (syntax == Syntax::kJson) return to_json(root, 0) + "\n";
  std::string text;
  if (syntax == Syntax::kToml) {
    for (const Node& member : root.children) text += member_text(member, syntax) + "\n";
    return text;
  }
  write_yaml_value(root, 0, text);
  return text.substr(1) + "\n";
}

std::string to_compact_json(const Node& node) { return to_json(node, std::nullopt); }

}  // namespace partune::tuner
