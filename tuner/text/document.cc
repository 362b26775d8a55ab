#include "tuner/text/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tuner/text/document_builder.h"
#include "tuner/text/encoding.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

Node Node::from_value(const search::Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return {};
  if (const auto* flag = std::get_if<bool>(&value)) return {Kind::kBool, *flag ? "true" : "false"};
  if (const auto* words = std::get_if<std::string>(&value)) return {Kind::kText, *words};
  std::string number = search::to_text(value);
  // PyYAML takes 1e-05 for text, and 1.0e-05 for a number.
  const std::size_t exponent = number.find('e');
  if (exponent != std::string::npos && number.find('.') == std::string::npos) {
    number.insert(exponent, ".0");
  }
  return {Kind::kNumber, number};
}

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return is_object() && found != children.end() ? &*found : nullptr;
}

Node* Node::find(std::string_view name) {
  return const_cast<Node*>(std::as_const(*this).find(name));
}

Node& Node::set(std::string_view name, Node value) {
  Node* old = find(name);
  value.key = name;
  value.plain_key = old != nullptr && old->plain_key;
  return old ? *old = std::move(value) : children.emplace_back(std::move(value));
}

void Node::erase(std::string_view name) {
  std::erase_if(children, [&](const Node& member) { return member.key == name; });
}

bool has_same_content(const Node& one, const Node& other) {
  // Without quotes, YAML's no is false.
  if (one.kind != other.kind || one.text != other.text || one.tag != other.tag ||
      one.children.size() != other.children.size() ||
      (one.is_text() && one.plain != other.plain && to_bool(one.text)))
    return false;
  const auto in_order = [](const Node& node) {
    std::vector<const Node*> children;
    children.reserve(node.children.size());
    for (const Node& child : node.children) children.push_back(&child);
    if (node.is_object()) std::ranges::sort(children, {}, &Node::key);
    return children;
  };
  return std::ranges::equal(in_order(one), in_order(other), [&](const Node* a, const Node* b) {
    return (one.is_list() || a->key == b->key) && has_same_content(*a, *b);
  });
}

const Node* find_key(const Node& root, std::string_view key) {
  const std::size_t dot = key.find('.');
  if (const Node* whole = root.find(key); whole || dot == std::string_view::npos) return whole;
  const Node* parent = root.find(key.substr(0, dot));
  return parent ? find_key(*parent, key.substr(dot + 1)) : nullptr;
}

void erase_key(Node& root, std::string_view key) {
  const std::size_t dot = key.find('.');
  if (root.find(key) || dot == std::string_view::npos) return root.erase(key);
  if (Node* parent = root.find(key.substr(0, dot))) erase_key(*parent, key.substr(dot + 1));
}

void set_key(Node& root, std::string_view key, Node value, bool creates_parents) {
  const std::size_t dot = key.find('.');
  if (root.find(key) || dot == std::string_view::npos) {
    root.set(key, std::move(value));
    return;
  }
  const std::string_view name = key.substr(0, dot);
  Node* parent = root.find(name);
  if (parent ? parent->is_null() : creates_parents) parent = &root.set(name, Node::object());
  if (parent == nullptr) {
    std::vector<std::string> keys;
    keys.reserve(root.children.size());
    for (const Node& member : root.children) keys.push_back(member.key);
    throw std::invalid_argument(fmt::format("there is no \"{}\"{}", name, suggestion(name, keys)));
  }
  if (!parent->is_object()) {
    throw std::invalid_argument(fmt::format("\"{}\" does not hold keys and values", name));
  }
  set_key(*parent, key.substr(dot + 1), std::move(value), creates_parents);
}

std::vector<std::pair<std::string, const Node*>> members_below(const Node& object) {
  std::vector<std::pair<std::string, const Node*>> members;
  if (!object.is_object()) return members;
  for (const Node& member : object.children) {
    members.emplace_back(member.key, &member);
    for (auto& [key, value] : members_below(member))
      members.emplace_back(member.key + "." + key, value);
  }
  return members;
}

bool has_document_extension(const std::filesystem::path& path) {
  return launcher::is_listed(to_lower(path.extension().string()),
                             ".json,.jsonc,.json5,.yaml,.yml,.toml");
}

Syntax syntax_of(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".toml") return Syntax::kToml;
  return extension == ".yaml" || extension == ".yml" ? Syntax::kYaml : Syntax::kJson;
}

Document load_document(const std::filesystem::path& path) {
  std::string text = read_text_file(path, kMostDocumentMib);
  const std::string_view start = trim(text);
  const bool seems_yaml =
      !has_document_extension(path) && !start.starts_with('{') && !start.starts_with('/');
  return parse_document(std::move(text), seems_yaml ? Syntax::kYaml : syntax_of(path), path);
}

Document parse_document(std::string text, Syntax syntax, const std::string& name) {
  DocumentBuilder builder(name);
  (syntax == Syntax::kYaml   ? read_yaml
   : syntax == Syntax::kToml ? read_toml
                             : read_json)(text, builder);
  Document document = builder.finish();
  document.syntax = syntax;
  document.text = std::move(text);
  return document;
}

}  // namespace partune::tuner
