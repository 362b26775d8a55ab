// Typed access to a file's keys, with messages that name the file, line, key and value.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/expression.h"
#include "tuner/text/document.h"

namespace partune::tuner {

// A relative path is taken from the working directory or, if it only exists there, from `folder`.
std::filesystem::path resolve_path(const std::filesystem::path& path,
                                   const std::filesystem::path& folder);

class FieldReader;

// One value, which may be absent. The typed readers accept numbers and booleans in quotes, and
// throw InputError for anything that does not fit, an absent value included.
class Field {
 public:
  explicit operator bool() const { return !node().is_null(); }  // null counts as absent
  bool is_written() const { return node_ != nullptr; }          // even as null
  const Node& node() const;
  const std::string& key() const { return node().key; }
  const std::string& name() const { return name_; }  // "model_cfg.num_layers"

  // Asking for a key makes it a known one; the object's other keys earn a warning.
  Field operator[](std::string_view key) const;
  Field first_of(std::initializer_list<std::string_view> spellings) const;
  std::vector<Field> members() const;  // of an object whose keys are the user's to choose
  std::vector<Field> items() const;    // a single value counts as a list of one

  bool boolean() const;
  std::int64_t integer(std::int64_t least,
                       std::int64_t most = std::numeric_limits<int>::max()) const;
  double number() const;  // zero or more
  double positive() const;
  double seconds() const;  // also from "10m"
  std::string text() const;
  std::vector<std::string> texts() const;
  std::filesystem::path path() const;  // resolved
  search::Value scalar() const;        // with the type that it was written in
  search::Expression expression(std::span<const std::string> extras) const;

  std::optional<bool> maybe_boolean() const;

  [[noreturn]] void expected(std::string_view what) const;  // "NAME must be WHAT, not VALUE"
  [[noreturn]] void fail(std::string_view problem) const;   // "NAME PROBLEM"
  void warn(std::string_view problem) const;

 private:
  friend class FieldReader;
  Field(const Node* node, std::string name, FieldReader* reader)
      : node_(node), name_(std::move(name)), reader_(reader) {}
  Field member(const Node* node, std::string_view key) const;
  std::string message(std::string_view problem) const;
  std::optional<double> as_number() const;

  const Node* node_;
  std::string name_;
  FieldReader* reader_;
};

// Reads one file. The root must outlive it, and it must outlive its fields.
class FieldReader {
 public:
  FieldReader(const Node& root, std::filesystem::path file, search::Answers answers = {})
      : root_(root), file_(std::move(file)), answers_(std::move(answers)) {}

  Field root() { return {&root_, "", this}; }

  // Those that fields raised, and one for each key that nobody asked for.
  std::vector<std::string> finish();

  // Every key that was asked for, present or not: "model_cfg.num_layers".
  std::vector<std::string> known_keys() const;

 private:
  friend class Field;
  struct Section {
    const Node* node = nullptr;
    std::vector<std::string> keys;
  };
  std::string advice_for(const std::string& key, const Section& section) const;

  const Node& root_;
  std::filesystem::path file_;
  search::Answers answers_;                  // for its expressions
  std::map<std::string, Section> sections_;  // by name
  std::vector<std::string> warnings_;
};

}  // namespace partune::tuner
