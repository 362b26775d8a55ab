#include "tuner/text/field.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "launcher/confine/job_sight.h"
#include "tuner/text/duration.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

std::string dotted(std::string_view section, std::string_view key) {
  return section.empty() ? std::string(key) : fmt::format("{}.{}", section, key);
}

std::string excerpt(const Node& node) {
  constexpr std::size_t kLongest = 80;
  const std::string json = to_compact_json(node);
  return json.size() > kLongest ? json.substr(0, kLongest) + "..." : json;
}

}  // namespace

fs::path resolve_path(const fs::path& path, const fs::path& folder) {
  return !launcher::job_sees(path) && launcher::job_sees(folder / path) ? folder / path : path;
}

const Node& Field::node() const {
  static const Node absent;
  return node_ ? *node_ : absent;
}

Field Field::member(const Node* node, std::string_view key) const {
  return {node, dotted(name_, key), reader_};
}

Field Field::operator[](std::string_view key) const {
  if (*this && !node_->is_object()) expected("an object, {\"key\": value, ...}");
  FieldReader::Section& section = reader_->sections_[name_];
  section.node = node_;
  if (std::ranges::find(section.keys, key) == section.keys.end()) section.keys.emplace_back(key);
  return member(node().find(key), key);
}

Field Field::first_of(std::initializer_list<std::string_view> spellings) const {
  Field first = (*this)[*spellings.begin()];
  for (const std::string_view spelling : spellings) {
    const Field field = (*this)[spelling];
    if (field && !first) first = field;
  }
  return first;
}

std::vector<Field> Field::members() const {
  if (*this && !node_->is_object()) expected("an object, {\"key\": value, ...}");
  std::vector<Field> fields;
  for (const Node& child : node().children) fields.push_back(member(&child, child.key));
  return fields;
}

std::vector<Field> Field::items() const {
  if (*this && !node_->is_list()) return {*this};
  std::vector<Field> fields;
  for (const Node& child : node().children) {
    fields.push_back({&child, fmt::format("{}[{}]", name_, fields.size()), reader_});
  }
  return fields;
}

bool Field::boolean() const {
  const std::optional<bool> flag = to_bool(node().text);
  if (!flag) expected("true or false");
  return *flag;
}

std::optional<bool> Field::maybe_boolean() const {
  return *this ? std::optional(boolean()) : std::nullopt;
}

std::optional<double> Field::as_number() const { return parse_number(node().text); }

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const std::optional<double> value = as_number();
  if (!value || *value != std::floor(*value) || *value < least) {
    expected(fmt::format("a whole number, {} or more", least));
  }
  if (*value > most) expected(fmt::format("at most {}", most));
  return static_cast<std::int64_t>(*value);
}

double Field::number() const {
  const std::optional<double> value = as_number();
  if (!value || *value < 0) expected("a number, 0 or more");
  return *value;
}

double Field::seconds() const {
  const std::optional<double> value = parse_duration_s(node().text);
  if (!value) expected(kDurationHint);
  return *value;
}

double Field::positive() const {
  const std::optional<double> value = as_number();
  if (!value || *value <= 0) expected("a number above 0");
  return *value;
}

std::string Field::text() const {
  if (!*this || !node_->is_scalar()) expected("text");
  if (node_->text.find('\0') != std::string::npos) expected("text without a null character");
  return node_->text;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> all;
  for (const Field& item : items()) all.push_back(item.text());
  return all;
}

fs::path Field::path() const {
  if (!node().is_text() || node_->text.empty()) expected("a path");
  return resolve_path(text(), reader_->file_.parent_path());
}

search::Value Field::scalar() const {
  if (!*this) return {};
  if (!node_->is_scalar()) expected("a number, a text, true or false");
  if (node_->kind == Node::Kind::kBool) return boolean();
  if (node_->is_text()) return text();
  const std::string_view digits = node_->text;
  std::int64_t whole = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), whole);
  if (parsed.ec == std::errc() && parsed.ptr == digits.end()) return whole;
  if (!as_number()) expected("a finite number");
  return *as_number();
}

search::Expression Field::expression(std::span<const std::string> extras) const {
  try {
    return {text(), extras, reader_->answers_};
  } catch (const search::UnknownName& error) {
    fail(fmt::format("is {}: {}{}", excerpt(node()), error.what(),
                     suggestion(error.name, search::variable_names(extras))));
  } catch (const std::invalid_argument& error) {
    fail(fmt::format("is {}: {}", excerpt(node()), error.what()));
  }
}

void Field::expected(std::string_view what) const {
  if (is_written()) fail(fmt::format("must be {}, not {}", what, excerpt(*node_)));
  // What looks missing is often misspelt.
  const std::size_t dot = name_.rfind('.');
  const auto& section = reader_->sections_[dot == std::string::npos ? "" : name_.substr(0, dot)];
  std::vector<std::string> strays;
  for (const Node& sibling : section.node ? section.node->children : node().children) {
    if (std::ranges::count(section.keys, sibling.key) == 0) strays.push_back(sibling.key);
  }
  const std::optional<std::string> stray = nearest_name(name_.substr(dot + 1), strays);
  fail(fmt::format("is missing{}; it must be {}",
                   stray ? fmt::format(" (is \"{}\" a misspelling?)", *stray) : "", what));
}

void Field::fail(std::string_view problem) const { throw InputError(message(problem)); }

void Field::warn(std::string_view problem) const { reader_->warnings_.push_back(message(problem)); }

std::string Field::message(std::string_view problem) const {
  const std::string line = node().line > 0 ? fmt::format(", line {}", node().line) : "";
  return fmt::format("{}{}: {} {}", reader_->file_.string(), line,
                     name_.empty() ? "the file" : name_, problem);
}

std::vector<std::string> FieldReader::finish() {
  for (const auto& [name, section] : sections_) {
    if (section.node == nullptr) continue;
    for (const Node& member : section.node->children) {
      const bool is_comment = member.key.find_first_of("_#/") == 0;
      if (is_comment || std::ranges::count(section.keys, member.key) > 0) continue;
      Field(&member, dotted(name, member.key), this)
          .warn("is an unknown key and has no effect" + advice_for(member.key, section));
    }
  }
  return std::move(warnings_);
}

std::string FieldReader::advice_for(const std::string& key, const Section& section) const {
  for (const auto& [name, other] : sections_) {
    const bool is_main_section = name.find_first_of(".[") == std::string::npos;
    if (is_main_section && std::ranges::count(other.keys, key) > 0) {
      return name.empty() ? "; it belongs at the top level" : "; it belongs in " + name;
    }
  }
  return suggestion(key, section.keys);
}

std::vector<std::string> FieldReader::known_keys() const {
  std::vector<std::string> keys;
  for (const auto& [name, section] : sections_) {
    for (const std::string& key : section.keys) keys.push_back(dotted(name, key));
  }
  return keys;
}

}  // namespace partune::tuner
