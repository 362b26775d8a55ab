#include "tuner/batch/variations.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tuner/text/display.h"
#include "tuner/text/encoding.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr std::size_t kMostSweeps = 1000;
constexpr std::size_t kLongestName = 100;

bool suits_a_name(unsigned char letter) {
  return std::isalnum(letter) || letter >= 0x80 || letter == '_' || letter == '-' || letter == '.';
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + "_" + second;
}

std::string label_of(const Node& value) {
  if (value.is_scalar()) return value.is_null() ? "none" : value.text;
  std::string label;
  for (const Node& child : value.children)
    label = joined(label, value.is_object() ? child.key + "-" + label_of(child) : label_of(child));
  return label;
}

std::string name_part(const std::string& key, const std::string& label) {
  const char* separators = key.starts_with("kubernetes.") ? "./" : ".";  // nvidia.com/gpu
  std::string part = key.substr(key.find_last_of(separators) + 1) + "-" + printable(label);
  std::ranges::replace_if(part, [](char letter) { return !suits_a_name(letter); }, '-');
  return part;
}

Variation of_one_key(const std::string& key, const Field& value) {
  const std::string label = label_of(value.node());
  return {name_part(key, label), {{key, value}}, {{key, label}}};
}

Variation combined(Variation first, const Variation& second) {
  first.name = joined(first.name, second.name);
  first.changes.insert(first.changes.end(), second.changes.begin(), second.changes.end());
  for (const auto& [key, label] : second.labels) first.labels[key] = label;
  return first;
}

Variation of_object(const Field& object) {
  Variation variation;
  std::optional<std::string> name;
  for (const auto& [key, value] : changes_in(object)) {
    if (key != "name") {
      variation = combined(std::move(variation), of_one_key(key, value));
      continue;
    }
    name = trim(value.text());
    const auto is_allowed = [](char letter) { return suits_a_name(letter) || letter == ' '; };
    if (name->empty() || name->starts_with('.') || name->size() > kLongestName ||
        !std::ranges::all_of(*name, is_allowed) || printable(*name) != *name) {
      value.expected(
          "a folder's name: up to 100 letters, digits, spaces, - _ and ., with no dot first");
    }
  }
  variation.name = name.value_or(variation.name);
  return variation;
}

// An object with a name stands for several keys that go together, except where it is the value.
Variation of_axis_value(const std::string& axis, const Field& value) {
  const bool has_own_name = axis == "search_algo" || axis == "metric_cfg";
  if (has_own_name || value.node().find("name") == nullptr) return of_one_key(axis, value);
  Variation bundle = of_object(value);
  bundle.labels[axis] = bundle.name;
  return bundle;
}

std::vector<Variation> multiplied(const std::vector<Variation>& all, const Change& axis) {
  const std::vector<Field> values = axis.value.items();
  if (values.empty()) axis.value.expected("a list of one value or more");
  if (all.size() * values.size() > kMostSweeps)
    axis.value.fail(fmt::format("makes more than {} sweeps; split the batch", kMostSweeps));
  std::vector<Variation> product;
  for (const Variation& variation : all) {
    for (const Field& value : values)
      product.push_back(combined(variation, of_axis_value(axis.key, value)));
  }
  return product;
}

void exclude(const Field& entry, std::vector<Variation>& all) {
  const std::vector<Change> conditions = changes_in(entry);
  const auto matches = [&](const Variation& variation) {
    return std::ranges::all_of(conditions, [&](const Change& condition) {
      const auto label = variation.labels.find(condition.key);
      return label != variation.labels.end() && label->second == label_of(condition.value.node());
    });
  };
  if (std::erase_if(all, matches) == 0)
    entry.warn("matches no sweep; spell keys and values as in the matrix");
  if (all.empty()) entry.fail("leaves no sweep; narrow it");
}

void shorten(std::string& name) {
  if (name.empty()) name = "base";
  if (name.size() <= kLongestName) return;
  name = std::string(valid_start(name.substr(0, kLongestName - 9))) + "-" +
         checksum(name).substr(0, 8);
}

}  // namespace

std::vector<Change> changes_in(const Field& object) {
  std::vector<Change> changes;
  for (const Field& member : object.members()) {
    if (member.key().find_first_of("_#/") != 0) changes.push_back({member.key(), member});
  }
  return changes;
}

std::vector<Variation> read_variations(const Field& root) {
  const Field list = root["variations"];
  const Field matrix = root["matrix"];
  const std::vector<Change> axes = changes_in(matrix);
  std::vector<Variation> all;
  for (const Field& item : list.items()) all.push_back(of_object(item));
  if (all.size() > kMostSweeps)
    list.fail(fmt::format("has more than {} sweeps; split the batch", kMostSweeps));
  if (all.empty() && axes.empty())
    matrix.expected("keys with lists of values, unless there is a list of variations");
  if (all.empty()) all.emplace_back();
  for (const Change& axis : axes) all = multiplied(all, axis);
  for (const Field& entry : root["exclude"].items()) exclude(entry, all);

  std::set<std::string> names;
  for (Variation& variation : all) {
    shorten(variation.name);
    if (!names.insert(to_lower(variation.name)).second) {
      root.fail(
          fmt::format("has two sweeps named \"{}\"; drop one, or give them names of their own",
                      variation.name));
    }
  }
  return all;
}

}  // namespace partune::tuner
