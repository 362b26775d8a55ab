#include "tuner/spec/knob_table.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "tuner/invocation/names.h"
#include "tuner/text/builtin.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

bool is_of_training(const std::string& name) {
  static const RE2 others(knob_table().find("not_of_training")->text);
  return !RE2::PartialMatch(name, others);
}

}  // namespace

const Node& knob_table() {
  static const Node table =
      parse_document(std::string(builtin_file("knobs.yaml")), Syntax::kYaml, "knobs.yaml").root;
  return table;
}

std::string as_in_knob_table(std::string_view name) {
  std::string plain = to_lower(without_dashes(name));
  std::ranges::replace(plain, '-', '_');
  return plain;
}

bool fits_meaning(const std::string& name, const Node& pattern) {
  static std::map<std::string, RE2> compiled;
  const auto [found, is_new] =
      compiled.try_emplace(pattern.text, R"((^|\.)(no_|disable_)?()" + pattern.text + ")$");
  return RE2::PartialMatch(name, found->second) && is_of_training(name);
}

bool is_negated(const std::string& name) {
  return RE2::PartialMatch(name, R"((^|\.)(no|disable)_\w+$)");
}

bool takes_overrides(const std::string& name) {
  return fits_meaning(as_in_knob_table(name), *knob_table().find("takes_overrides"));
}

bool names_length(const std::string& name) {
  return fits_meaning(as_in_knob_table(name), *knob_table().find("length"));
}

bool may_be_guessed(const std::string& name) {
  static const RE2 never(knob_table().find("never_guessed")->text);
  return is_of_training(name) && !RE2::PartialMatch(name, never) && !may_be_knob(name);
}

std::string name_of(const search::DeclaredOption& option) {
  const auto usual =
      std::ranges::find_if(option.flags, [](const std::string& flag) { return may_be_knob(flag); });
  // A switch's name may point the other way than its value.
  const bool is_by_flag =
      usual != option.flags.end() && option.switches_to.empty() && !may_be_knob(option.name);
  return is_by_flag ? without_dashes(*usual) : option.name;
}

bool is_origin(const std::string& origin, const std::string& name) {
  return ("." + as_in_knob_table(name)).ends_with("." + to_lower(origin)) &&
         is_of_training(as_in_knob_table(name));
}

bool may_be_knob(const std::string& name, const search::Origins& origins) {
  for (const auto& [role, names] : origins) {
    if (std::ranges::any_of(names, [&](const std::string& each) { return is_origin(each, name); }))
      return true;
  }
  const std::string plain = as_in_knob_table(name);
  const auto is_its_row = [&](const Node& row) {
    const Node* pattern = row.is_text() ? &row : row.find("names");
    return pattern != nullptr && fits_meaning(plain, *pattern);
  };
  return takes_overrides(name) || names_length(name) ||
         std::ranges::any_of(knob_table().find("batch")->children, is_its_row) ||
         std::ranges::any_of(knob_table().find("knobs")->children, is_its_row);
}

}  // namespace partune::tuner
