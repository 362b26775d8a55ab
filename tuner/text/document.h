// JSON, YAML and TOML files as people write them. Unlike a general JSON library's value, a Node
// remembers where it stands, for messages and edits, and its spelling, such as 3e-05 and "007".
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/config.h"

namespace partune::tuner {

// Offsets in the document's text. A value that only an alias or a merge key brings in has none.
struct TextSpan {
  std::uint32_t key_at = 0;
  std::uint32_t key_end = 0;
  std::uint32_t value_at = 0;
  std::uint32_t end = 0;  // also 0 for a section of a TOML file, whose keys may lie anywhere
};

struct Node {
  enum class Kind { kNull, kBool, kNumber, kText, kList, kObject };
  Kind kind = Kind::kNull;
  std::string text;            // a number as spelt; "true" or "false"; the text
  std::vector<Node> children;  // items or members, in order
  std::string key;             // of a member
  std::string tag;             // YAML's
  bool plain = false;          // YAML text without quotes, which other readers may give a type
  bool plain_key = false;
  int line = 0;  // 0: not from the user's file
  TextSpan span;

  static Node from_value(const search::Value& value);
  static Node object() { return {.kind = Kind::kObject}; }

  bool is_null() const { return kind == Kind::kNull; }
  bool is_text() const { return kind == Kind::kText; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_object() const { return kind == Kind::kObject; }
  bool is_scalar() const { return !is_list() && !is_object(); }

  const Node* find(std::string_view name) const;  // null if this has no such member
  Node* find(std::string_view name);
  Node& set(std::string_view name, Node value);  // a member keeps its place; a new one comes last
  void erase(std::string_view name);
};

bool has_same_content(const Node& one, const Node& other);  // in any order of members

// Members by a dotted key: "Distributed.pp_degree". A key that itself has the dots comes first.
const Node* find_key(const Node& root, std::string_view key);
void erase_key(Node& root, std::string_view key);

// Creates missing parents if allowed. Throws std::invalid_argument, naming the parent at fault.
void set_key(Node& root, std::string_view key, Node value, bool creates_parents);

// Each member at any depth, by its dotted key. Lists are values like any other.
std::vector<std::pair<std::string, const Node*>> members_below(const Node& object);

enum class Syntax { kJson, kYaml, kToml };

struct Document {
  Node root;
  Syntax syntax = Syntax::kJson;
  std::string text;
  std::vector<std::string> warnings;  // duplicate keys, of which the last counts
};

inline constexpr std::size_t kMostDocumentMib = 4;  // also after expanding YAML aliases
inline constexpr std::size_t kMostDocumentValues = 100'000;
inline constexpr std::size_t kMostDocumentDepth = 64;

bool has_document_extension(const std::filesystem::path& path);
Syntax syntax_of(const std::filesystem::path& path);  // JSON, unless its extension says otherwise

// JSON may have comments, trailing commas, single quotes and Python's True, False and None. Both
// throw InputError with the file's name and the line.
Document load_document(const std::filesystem::path& path);
Document parse_document(std::string text, Syntax syntax, const std::string& name);

std::string write_document(const Node& root, Syntax syntax);
std::string to_compact_json(const Node& node);  // strict JSON on one line

// The document's text with that content. Comments, order and spelling stay wherever the content
// does. TOML has no null, so there such a member is left out.
std::string rewritten(const Document& document, Node root);

}  // namespace partune::tuner
