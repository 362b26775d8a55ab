// What the readers of documents share: it assembles the tree and enforces the limits.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tuner/text/document.h"

namespace partune::tuner {

class DocumentBuilder {
 public:
  explicit DocumentBuilder(std::string name) : name_(std::move(name)) {}

  // Inside an object, keys and values alternate.
  void add(Node node);                 // a scalar, or a whole tree
  void open(Node container);           // an empty list or object
  const Node& close(std::size_t end);  // valid until the next call

  // Counts a tree against the limits, as add() does.
  void charge(const Node& node, int line, std::size_t depth = 0);

  Document finish() { return std::move(document_); }

  [[noreturn]] void fail(int line, std::string_view problem) const;

 private:
  const Node& attach(Node node);
  void pair_up(Node& object) const;
  void drop_duplicates(Node& object);

  std::string name_;
  Document document_;
  std::vector<Node> open_;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

bool is_json_number(std::string_view text);

void read_json(std::string_view text, DocumentBuilder& builder);
void read_yaml(std::string_view text, DocumentBuilder& builder);
void read_toml(std::string_view text, DocumentBuilder& builder);

}  // namespace partune::tuner
