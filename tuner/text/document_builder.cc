#include "tuner/text/document_builder.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

// YAML's "<<: *defaults" brings in the members that the object does not have itself.
void resolve_merge_key(Node& object) {
  Node* merge = object.find("<<");
  if (merge == nullptr || !merge->plain_key || merge->is_scalar()) return;
  std::set<std::string> present;
  for (const Node& member : object.children) present.insert(member.key);
  std::vector<Node> merged;
  for (Node& source : merge->is_list() ? std::span(merge->children) : std::span(merge, 1)) {
    for (Node& member : source.children) {
      if (source.is_object() && present.insert(member.key).second)
        merged.push_back(std::move(member));
    }
  }
  object.erase("<<");
  object.children.insert(object.children.begin(), merged.begin(), merged.end());
}

}  // namespace

void DocumentBuilder::add(Node node) {
  if (!is_utf8(node.text)) fail(node.line, "the text is not UTF-8; save the file as UTF-8");
  charge(node, node.line, open_.size());
  attach(std::move(node));
}

void DocumentBuilder::open(Node container) {
  charge(container, container.line, open_.size());
  open_.push_back(std::move(container));
}

const Node& DocumentBuilder::close(std::size_t end) {
  Node container = std::move(open_.back());
  container.span.end = end;
  open_.pop_back();
  if (container.is_object()) {
    pair_up(container);
    drop_duplicates(container);
    resolve_merge_key(container);
  }
  return attach(std::move(container));
}

void DocumentBuilder::charge(const Node& node, int line, std::size_t depth) {
  if (depth > kMostDocumentDepth) {
    fail(line,
         fmt::format("the nesting is deeper than the limit of {} levels", kMostDocumentDepth));
  }
  bytes_ += node.text.size() + node.key.size() + node.tag.size();
  if (++values_ > kMostDocumentValues || bytes_ > kMostDocumentMib << 20) {
    fail(line, fmt::format("the file, with any aliases expanded, exceeds the limit of {} keys and "
                           "values or {} MiB",
                           kMostDocumentValues, kMostDocumentMib));
  }
  for (const Node& child : node.children) charge(child, line, depth + 1);
}

void DocumentBuilder::fail(int line, std::string_view problem) const {
  throw InputError(fmt::format("{}, line {}: {}", name_, line, problem));
}

const Node& DocumentBuilder::attach(Node node) {
  if (open_.empty()) return document_.root = std::move(node);
  return open_.back().children.emplace_back(std::move(node));
}

void DocumentBuilder::pair_up(Node& object) const {
  std::vector<Node> members;
  for (std::size_t at = 0; at + 1 < object.children.size(); at += 2) {
    const Node& key = object.children[at];
    if (!key.is_scalar()) fail(key.line, "a key must be a word, not a list or an object");
    Node& member = members.emplace_back(std::move(object.children[at + 1]));
    member.key = key.is_null() ? "null" : key.text;
    member.plain_key = key.plain || !key.is_text();
    member.line = key.line;
    member.span.key_at = key.span.value_at;
    member.span.key_end = key.span.end;
  }
  object.children = std::move(members);
}

// As in Python, the last value takes the first one's place.
void DocumentBuilder::drop_duplicates(Node& object) {
  std::map<std::string, std::size_t> places;
  std::vector<Node> members;
  for (Node& member : object.children) {
    const auto [place, is_new] = places.emplace(member.key, members.size());
    if (is_new) {
      members.push_back(std::move(member));
      continue;
    }
    document_.warnings.push_back(
        fmt::format("{}, line {}: duplicate key \"{}\"; this value replaces the one on line {}",
                    name_, member.line, member.key, members[place->second].line));
    members[place->second] = std::move(member);
  }
  object.children = std::move(members);
}

}  // namespace partune::tuner
