// As a header, so that the binary needs no further library.
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <algorithm>
#include <vector>

#include "tuner/text/document_builder.h"

namespace partune::tuner {
namespace {

class TomlReader {
 public:
  TomlReader(std::string_view text, DocumentBuilder& builder) : text_(text), builder_(builder) {
    for (std::uint32_t at = 0; at < text.size(); ++at) {
      const bool goes_on_with_letter = (text[at] & 0xc0) == 0x80;
      if (!goes_on_with_letter) letters_.push_back(at);
      if (text[at] == '\n') line_starts_.push_back(letters_.size());
    }
    letters_.push_back(text.size());
  }

  void add(const toml::node& value) {
    Node node = node_at(value.source());
    if (const toml::table* table = value.as_table()) {
      node.kind = Node::Kind::kObject;
      builder_.open(node);
      add_members(*table);
      builder_.close(table->is_inline() ? node.span.end : 0);
    } else if (const toml::array* items = value.as_array()) {
      node.kind = Node::Kind::kList;
      builder_.open(node);
      for (const toml::node& item : *items) add(item);
      const bool has_sections =
          items->is_array_of_tables() && !items->front().as_table()->is_inline();
      builder_.close(has_sections ? 0 : node.span.end);
    } else {
      read_scalar(value, node);
      builder_.add(std::move(node));
    }
  }

 private:
  // toml++ counts letters, and not bytes.
  std::uint32_t offset_of(toml::source_position place) const {
    const std::size_t line = std::clamp<std::size_t>(place.line, 1, line_starts_.size()) - 1;
    return letters_[std::min(line_starts_[line] + place.column - 1, letters_.size() - 1)];
  }

  Node node_at(const toml::source_region& source) const {
    return {.kind = Node::Kind::kText,
            .line = static_cast<int>(source.begin.line),
            .span = {.value_at = offset_of(source.begin), .end = offset_of(source.end)}};
  }

  // In the file's order, where toml++ has the alphabet's.
  void add_members(const toml::table& table) {
    std::vector<std::pair<const toml::key*, const toml::node*>> members;
    for (const auto& [key, value] : table) members.emplace_back(&key, &value);
    std::ranges::sort(members, {},
                      [&](auto each) { return offset_of(each.first->source().begin); });
    for (const auto& [key, value] : members) {
      Node name = node_at(key->source());
      name.text = key->str();
      builder_.add(std::move(name));
      add(*value);
    }
  }

  void read_scalar(const toml::node& value, Node& node) const {
    node.text = text_.substr(node.span.value_at, node.span.end - node.span.value_at);
    node.plain = value.is_date() || value.is_time() || value.is_date_time();
    if (value.is_string()) node.text = value.ref<std::string>();
    if (value.is_boolean()) node.kind = Node::Kind::kBool;
    if (!value.is_number()) return;
    node.kind = Node::Kind::kNumber;
    if (is_json_number(node.text)) return;
    // As in 1_000 and 0xff.
    if (value.is_integer()) node.text = std::to_string(value.ref<std::int64_t>());
    std::erase(node.text, '_');
  }

  std::string_view text_;
  DocumentBuilder& builder_;
  std::vector<std::uint32_t> letters_;       // where each starts
  std::vector<std::size_t> line_starts_{0};  // among the letters
};

}  // namespace

void read_toml(std::string_view text, DocumentBuilder& builder) try {
  TomlReader(text, builder).add(toml::parse(text));
} catch (const toml::parse_error& error) {
  builder.fail(static_cast<int>(error.source().begin.line),
               "this is not valid TOML: " + std::string(error.description()));
}

}  // namespace partune::tuner
