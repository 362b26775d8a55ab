#include "tuner/trial/edit_value.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/input_error.h"
#include "tuner/spec/spelling.h"

namespace partune::tuner {
namespace {

// An object in Paddle's file forms; elsewhere "op:count,op:count", which PaddleNLP takes today.
Node refined_counts(const Edit& edit, const search::Config& config) {
  Node object = Node::object();
  Words pairs;
  for (const std::string& name : edit.refined_operators) {
    pairs.push_back(name + ":" + object.set(name, Node::from_value(config.get(name))).text);
  }
  const bool as_object = edit.literal && edit.form == Edit::Form::kFile && edit.prefix.empty();
  return as_object ? object : Node::from_value(join(pairs, ","));
}

Node mapped(const Edit& edit, const Node& value) {
  const std::string word = to_word(value);
  // JSON's spelling of a key serves as well as Python's.
  for (const std::string& key : {word, to_compact_json(value)}) {
    if (const Node* found = edit.map.find(key)) return *found;
  }
  Words known;
  for (const Node& entry : edit.map.children) known.push_back(entry.key);
  throw InputError(
      fmt::format("{} cannot pass {} to this command: its map has only {}; search only those",
                  edit.label, word, join(known, ", ")));
}

}  // namespace

std::optional<Node> edit_value(const Edit& edit, const search::Scope& scope) {
  if (edit.when && !edit.when->holds(scope)) return std::nullopt;
  Node value = edit.constant.value_or(Node{});
  if (edit.expression) {
    value = Node::from_value(edit.expression->evaluate(scope));
    // A dimension that is not searched leaves the user's own setting alone.
    if (value.is_null() && !edit.literal) return std::nullopt;
  } else if (!edit.refined_operators.empty()) {
    value = refined_counts(edit, scope.config);
  }
  if (edit.map.is_object()) value = mapped(edit, value);
  if (edit.prefix.empty() || (value.is_null() && !edit.literal)) return value;
  return Node::from_value(edit.prefix + to_word(value));
}

bool carries(const Edit& edit, const std::string& dimension) {
  return (edit.expression && edit.expression->mentions(dimension)) ||
         (edit.when && edit.when->mentions(dimension)) ||
         std::ranges::count(edit.refined_operators, dimension) > 0;
}

std::string to_word(const Node& value) {
  if (value.is_null()) return "None";
  if (value.kind == Node::Kind::kBool) return search::to_text(value.text == "true");
  return value.is_scalar() ? value.text : to_compact_json(value);
}

Words to_words(const Node& value) {
  if (!value.is_list()) return {to_word(value)};
  Words words;
  for (const Node& item : value.children) words.push_back(to_word(item));
  return words;
}

bool is_truthy(const Node& value) {
  if (!value.is_scalar()) return !value.children.empty();
  return !value.text.empty() && parse_boolean(value.text) != false;
}

}  // namespace partune::tuner
