#include "search/strategy/grid_rules.h"

#include <fmt/core.h>

#include <algorithm>

namespace partune::search {
namespace {

using Lesson = GridRules::Lesson;

auto larger(Dim dim) {
  return [dim](const Config& sibling, const Config& self) { return sibling[dim] > self[dim]; };
}

auto smaller(Dim dim) {
  return [dim](const Config& sibling, const Config& self) { return sibling[dim] < self[dim]; };
}

bool recomputes_less(const Config& sibling, const Config& self) {
  return sibling.recompute_level() < self.recompute_level();
}

bool recomputes_more(const Config& sibling, const Config& self) {
  return sibling.recompute_level() > self.recompute_level();
}

std::string key_of(Dim dim) { return std::string(dimension(dim).key); }

}  // namespace

GridRules::GridRules(const SearchOptions& options) {
  const Lesson ok = Lesson::kSucceeded;
  const Lesson oom = Lesson::kOutOfMemory;
  families_ = {
      {{key_of(Dim::kVpp)}, {{"H1", oom, larger(Dim::kVpp), "a larger vpp"}}},
      {{key_of(Dim::kMicroBatch)},
       {{"H2a", ok, larger(Dim::kMicroBatch), "a larger micro batch"},
        {"H2b", oom, smaller(Dim::kMicroBatch), "a smaller micro batch"}}},
      {{key_of(Dim::kStage)},
       {{"H3a", ok, smaller(Dim::kStage), "a lower sharding stage"},
        {"H3b", oom, larger(Dim::kStage), "a higher sharding stage"}}},
      {{key_of(Dim::kRecompute), key_of(Dim::kGranularity)},
       {{"H4a", ok, recomputes_less, "less recompute"},
        {"H4b", oom, recomputes_more, "more recompute"}}},
  };
  if (!options.refined_operators.empty()) add_refined_family(options.refined_operators);
  for (const OrderedDimension& ordered : options.ordered_dimensions) add_ordered_family(ordered);
}

void GridRules::add_refined_family(const std::vector<std::string>& operators) {
  const auto skips_more = [operators](const Config& one, const Config& other) {
    return one[Dim::kRecompute] != 0 && one.recompute_level() == other.recompute_level() &&
           std::ranges::any_of(
               operators, [&](const std::string& name) { return one.get(name) > other.get(name); });
  };
  const auto skips_fewer = [skips_more](const Config& one, const Config& other) {
    return skips_more(other, one);
  };
  const auto only_self_recomputes = [](const Config& sibling, const Config& self) {
    return sibling[Dim::kRecompute] == 0 && self[Dim::kRecompute] != 0;
  };
  Family family{operators,
                {{"H6a", Lesson::kSucceeded, only_self_recomputes, "recompute off"},
                 {"H6b", Lesson::kSucceeded, skips_more, "fewer layers recomputed"},
                 {"H6c", Lesson::kOutOfMemory, skips_fewer, "more layers recomputed"}}};
  family.varying.push_back(key_of(Dim::kRecompute));
  families_.push_back(std::move(family));
}

void GridRules::add_ordered_family(const OrderedDimension& ordered) {
  const auto is_earlier = [ordered](const Config& sibling, const Config& self) {
    return std::ranges::find(ordered.fastest_first, sibling.get(ordered.name)) <
           std::ranges::find(ordered.fastest_first, self.get(ordered.name));
  };
  families_.push_back(
      {{ordered.name}, {{"H7", Lesson::kSucceeded, is_earlier, "a faster " + ordered.name}}});
}

std::string GridRules::Family::key(Config config) const {
  for (const std::string& name : varying) config.set(name, Value{});
  return config.identity();
}

void GridRules::learn(const Config& config, Lesson lesson) {
  for (Family& family : families_) family.siblings[family.key(config)].push_back({&config, lesson});
}

std::optional<RuledOut> GridRules::prune(const Config& config) {
  for (Family& family : families_) {
    const auto found = family.siblings.find(family.key(config));
    if (found == family.siblings.end()) continue;
    for (const Sibling sibling : found->second) {
      for (const Rule& rule : family.rules) {
        if (rule.lesson != sibling.lesson || !rule.applies(*sibling.config, config)) continue;
        learn(config, sibling.lesson);
        const bool fits = sibling.lesson == Lesson::kSucceeded;
        return RuledOut{config, rule.name,
                        fmt::format("the same with {} {} ({})", rule.sibling_has,
                                    fits ? "fits, and should be faster" : "does not fit",
                                    sibling.config->summary())};
      }
    }
  }
  return std::nullopt;
}

}  // namespace partune::search
