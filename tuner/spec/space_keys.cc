#include <fmt/core.h>

#include <algorithm>

#include "tuner/spec/keys.h"
#include "tuner/text/range.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Choice;
using search::Dim;
using search::DimKind;

constexpr int kHighestStage = 3;
constexpr std::size_t kMostListed = 4096;
constexpr std::size_t kMostExtras = 64;

constexpr std::pair<std::string_view, bool search::FrameworkRules::*> kFrameworkRules[] = {
    {"pads_vocab", &search::FrameworkRules::pads_vocab},
    {"replicates_kv_heads", &search::FrameworkRules::replicates_kv_heads},
    {"uneven_pipeline", &search::FrameworkRules::uneven_pipeline},
    {"uneven_interleaving", &search::FrameworkRules::uneven_interleaving},
    {"interleaves_two_stages", &search::FrameworkRules::interleaves_two_stages},
    {"pipeline_any_stage", &search::FrameworkRules::pipeline_any_stage},
};

int read_listed_value(const Field& item, const search::Dimension& row) {
  if (row.kind == DimKind::kSwitch) {
    if (!to_bool(item.node().text)) item.expected(R"("auto", true, false or a list of both)");
    return item.boolean() ? 1 : 0;
  }
  if (row.kind == DimKind::kChoice) {
    const auto number = search::encode(row.dim, to_lower(trim(item.node().text)));
    if (!number) item.expected(R"("auto", )" + search::describe_values(row.dim));
    return *number;
  }
  if (item.node().text == "true") return 1;  // as in Python
  const std::optional<double> number = parse_number(item.node().text);
  if (!number) item.expected(R"("auto", a whole number, a list of them, or {"min": 1, "max": 8})");
  if (row.dim != Dim::kStage) return item.integer(1, row.most);
  if (*number == 0) item.expected("1, 2 or 3 (a sharding_degree of 1 means no sharding)");
  return item.integer(1, kHighestStage);
}

Choice read_range(const Field& field) {
  Choice choice{.kind = Choice::Kind::kAuto};
  const Field min = field["min"];
  const Field max = field["max"];
  if (!min && !max) field.expected(R"(a range such as {"min": 1, "max": 8})");
  if (min) choice.min = min.integer(1);
  if (max) choice.max = max.integer(choice.min);
  return choice;
}

std::vector<Field> listed_items(const Field& field) {
  if (field.node().children.size() > kMostListed) {
    field.fail(fmt::format("lists more than the limit of {} values", kMostListed));
  }
  return field.items();
}

Choice read_choice(const Field& field, const search::Dimension& row) {
  const bool is_count = row.kind == DimKind::kCount;
  if (is_count && field.node().is_object()) return read_range(field);
  Choice choice;
  for (const Field& item : listed_items(field)) {
    if (to_lower(item.node().text).find("auto") != std::string::npos) {
      return {.kind = Choice::Kind::kAuto};
    }
    const int value = read_listed_value(item, row);
    if (std::ranges::count(choice.listed, value) == 0) choice.listed.push_back(value);
    choice.kind = Choice::Kind::kListed;
  }
  if (field && is_count && choice.listed.empty()) {
    field.fail(
        R"(is an empty list, which leaves no candidates; list some values, or write "auto")");
  }
  return choice;
}

// Each of these matters under only one granularity.
constexpr std::pair<Dim, search::RecomputeLevel> kPartialRecompute[] = {
    {Dim::kRecomputedPercent, search::kFull}, {Dim::kRecomputedModules, search::kCoreAttention}};

bool is_given(const search::SpaceSpec& space, Dim dim) {
  return space[dim].kind != Choice::Kind::kAbsent;
}

void imply_granularity(const Field& root, search::SpaceSpec& space) {
  Choice& granularity = space[Dim::kGranularity];
  const bool is_left_out = !is_given(space, Dim::kGranularity);
  if (granularity.kind == Choice::Kind::kAuto) return;
  for (const auto& [dim, level] : kPartialRecompute) {
    if (!is_given(space, dim) || std::ranges::count(granularity.listed, level) > 0) continue;
    if (is_left_out) {
      granularity.kind = Choice::Kind::kListed;
      granularity.listed.push_back(level);
    } else {
      root[search::dimension(dim).key].warn(
          fmt::format("has no effect unless recompute_granularity includes {}",
                      search::to_text(search::decode(Dim::kGranularity, level))));
    }
  }
}

// These differ only while recompute is on, so searching them implies it.
void imply_recompute(const Field& root, search::SpaceSpec& space) {
  const Choice& granularity = space[Dim::kGranularity];
  std::optional<Dim> cause;
  for (const auto& [dim, level] : kPartialRecompute) {
    if (is_given(space, dim)) cause = dim;
  }
  if (granularity.kind == Choice::Kind::kAuto || granularity.listed.size() > 1) {
    cause = Dim::kGranularity;
  }
  if (!cause || is_given(space, Dim::kRecompute)) return;
  root[search::dimension(*cause).key].warn(
      "is searched without use_recompute, which is taken as true");
  space[Dim::kRecompute] = {.kind = Choice::Kind::kListed, .listed = {1}};
}

// A custom dimension may share its name with a list of choices, and have choices of its own.
bool has_own_choices(const Field& values, const search::Dimension& row) {
  return row.kind == DimKind::kChoice &&
         std::ranges::any_of(values.items(), [&](const Field& item) {
           return !search::encode(row.dim, item.scalar());
         });
}

void check_extra_name(const Field& field, const std::string& name, const search::SpaceSpec& space) {
  const std::vector<std::string> taken = space.extra_names();
  if (taken.size() == kMostExtras) {
    field.fail(fmt::format("exceeds the limit of {} added dimensions", kMostExtras));
  }
  const search::Dimension* row = search::find_dimension(name);
  const bool is_free = !row || (!row->standard && row->kind == DimKind::kChoice &&
                                space[row->dim].kind == Choice::Kind::kAbsent);
  if (name.empty() || !is_free || std::ranges::count(taken, name) > 0) {
    field.fail(fmt::format("cannot be called \"{}\": that is empty or already a dimension", name));
  }
}

std::optional<std::vector<search::Value>> read_custom_range(const Field& field) {
  if (field.node().is_text()) return parse_range(field.text());
  if (!field.node().is_object()) return std::nullopt;
  const std::string step = field["factor"] ? ":x" + field["factor"].text()
                           : field["step"] ? ":" + field["step"].text()
                                           : "";
  return parse_range(field["min"].text() + ".." + field["max"].text() + step);
}

void read_custom_dimension(const Field& entry, Spec& spec) {
  const bool is_bare = !entry.node().is_object() || entry.node().find("min") != nullptr;
  const Field values = is_bare ? entry : entry["value"];
  const auto range = read_custom_range(values);
  if (!range && (!values.node().is_list() || values.node().children.empty())) {
    values.expected(fmt::format("a list of one value or more, or {}", kRangeHint));
  }
  // A file written for Paddle can search cp_degree or sequence_parallel only in this way.
  const search::Dimension* row = search::find_dimension(entry.key());
  if (row && !row->standard && !has_own_choices(values, *row)) {
    spec.space[row->dim] = read_choice(values, *row);
    if (entry.node().is_object()) entry["prune"].maybe_boolean();
    return;
  }
  check_extra_name(entry, entry.key(), spec.space);
  search::CustomDimension custom{entry.key(), range.value_or(std::vector<search::Value>{})};
  for (const Field& item : range ? std::vector<Field>{} : listed_items(values)) {
    const search::Value value = item.scalar();
    if (std::ranges::count(custom.values, value) == 0) custom.values.push_back(value);
  }
  if (entry.node().is_object() && entry["prune"].maybe_boolean().value_or(false)) {
    spec.search.ordered_dimensions.push_back({custom.name, custom.values});
  }
  spec.space.custom.push_back(std::move(custom));
}

void read_constraints(const Field& field, search::SpaceSpec& space) {
  const std::vector<std::string> extras = space.extra_names();
  for (const Field& item : field.items()) {
    if (!item.node().is_object()) {
      space.constraints.push_back({item.expression(extras)});
      continue;
    }
    const Field reason = item["reason"];
    space.constraints.push_back({item["require"].expression(extras), reason ? reason.text() : ""});
  }
}

bool read_performance_order(const Field& field) {
  const std::string mode = field ? to_lower(trim(field.text())) : "memory";
  if (mode != "memory" && mode != "performance") {
    field.warn(
        fmt::format(R"(is "{}", not "memory" or "performance", and counts as "memory")", mode));
  }
  return mode == "performance";
}

}  // namespace

std::vector<search::Pattern> read_patterns(const Field& field) {
  std::vector<search::Pattern> patterns;
  for (const Field& item : field.items()) {
    try {
      patterns.emplace_back(to_lower(trim(item.text())));
    } catch (const std::invalid_argument& error) {
      item.warn(fmt::format("\"{}\" never matches: {}", item.text(), error.what()));
    }
  }
  return patterns;
}

void read_space_keys(const Field& root, Spec& spec) {
  search::SpaceSpec& space = spec.space;
  for (const search::Dimension& row : search::dimensions()) {
    space[row.dim] = read_choice(root[row.key], row);
  }
  imply_recompute(root, space);
  imply_granularity(root, space);
  for (const Field& entry : root["custom_search_dim"].members()) read_custom_dimension(entry, spec);
  for (const Field& item : root["refined_recompute"].items()) {
    check_extra_name(item, item.text(), space);
    space.refined_operators.push_back(item.text());
  }
  spec.search.refined_operators = space.refined_operators;

  space.performance_order = read_performance_order(root["schedule_mode"]);
  space.mp_prune = root["enable_mp_prune"].maybe_boolean();
  space.pp_prune = root["enable_pp_prune"].maybe_boolean();
  space.acc_prune = root["enable_acc_prune"].maybe_boolean();
  space.use_sequence_parallel = root["use_sequence_parallel"].maybe_boolean().value_or(false);
  for (const auto& [key, member] : kFrameworkRules) {
    space.framework.*member = root["rules"][key].maybe_boolean().value_or(false);
  }
  space.invalid = read_patterns(root["invalid_strategy"]);
  read_constraints(root["constraints"], space);
}

}  // namespace partune::tuner
