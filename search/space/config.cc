#include "search/space/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace partune::search {
namespace {

constexpr std::array<Dimension, kDimCount> kDimensions{{
    {Dim::kMp, "mp_degree", "mp", DimKind::kCount, 1, true},
    {Dim::kSharding, "sharding_degree", "sharding", DimKind::kCount, 1, true},
    {Dim::kPp, "pp_degree", "pp", DimKind::kCount, 1, true},
    {Dim::kDp, "dp_degree", "dp", DimKind::kCount, 1, true},
    {Dim::kStage, "sharding_stage", "stage", DimKind::kCount, 1, true},
    {Dim::kMicroBatch, "micro_batch_size", "mbs", DimKind::kCount, 1, true},
    {Dim::kVpp, "vpp_degree", "vpp", DimKind::kCount, 1, true},
    {Dim::kRecompute, "use_recompute", "recompute", DimKind::kSwitch, 0, true},
    {Dim::kGranularity, "recompute_granularity", "granularity", DimKind::kGranularity, kFull, true},
    {Dim::kCp, "cp_degree", "cp", DimKind::kCount, 1, false},
    {Dim::kEp, "ep_degree", "ep", DimKind::kCount, 1, false},
    {Dim::kSequenceParallel, "sequence_parallel", "sp", DimKind::kSwitch, 0, false},
}};

constexpr std::array<std::string_view, 4> kLevelNames{"", "core_attn", "full_attn", "full"};

// Whether the dimension makes no difference, given the others.
bool is_moot(const Config& config, Dim dim) {
  return (dim == Dim::kStage && config[Dim::kSharding] == 1) ||
         (dim == Dim::kGranularity && config[Dim::kRecompute] == 0);
}

}  // namespace

std::string to_text(const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return std::to_string(*integer);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* real = std::get_if<double>(&value)) {
    std::string text = fmt::format("{}", *real);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  return "None";
}

std::span<const Dimension> dimensions() { return kDimensions; }

const Dimension& dimension(Dim dim) { return kDimensions[static_cast<std::size_t>(dim)]; }

const Dimension* find_dimension(std::string_view key) {
  const auto* found = std::ranges::find(kDimensions, key, &Dimension::key);
  return found == kDimensions.end() ? nullptr : found;
}

Value decode(Dim dim, int number) {
  switch (dimension(dim).kind) {
    case DimKind::kSwitch: return number != 0;
    case DimKind::kGranularity: return std::string(kLevelNames.at(number));
    case DimKind::kCount: break;
  }
  return std::int64_t{number};
}

std::optional<int> encode(Dim dim, const Value& value) {
  const auto* integer = std::get_if<std::int64_t>(&value);
  switch (dimension(dim).kind) {
    case DimKind::kCount:
      if (integer && *integer >= 1 && *integer <= std::numeric_limits<int>::max()) return *integer;
      break;
    case DimKind::kSwitch:
      if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
      if (integer && (*integer == 0 || *integer == 1)) return *integer;
      break;
    case DimKind::kGranularity:
      for (int level = kCoreAttention; level <= kFull; ++level) {
        if (value == decode(dim, level)) return level;
      }
      break;
  }
  return std::nullopt;
}

Config& Config::set(std::string_view name, const Value& value) {
  if (const Dimension* known = find_dimension(name)) {
    if (std::holds_alternative<std::monostate>(value)) return set(known->dim, kUnset);
    if (const auto number = encode(known->dim, value)) return set(known->dim, *number);
    throw std::invalid_argument(fmt::format("{} cannot be {}", name, to_text(value)));
  }
  const auto found = std::ranges::find(extras_, name, &Setting::name);
  if (found == extras_.end()) {
    extras_.push_back({std::string(name), value});
  } else {
    found->value = value;
  }
  return *this;
}

Value Config::get(std::string_view name) const {
  if (const Dimension* known = find_dimension(name)) {
    const bool reads_as_one = known->standard && known->kind == DimKind::kCount;
    return has(known->dim) || reads_as_one ? decode(known->dim, (*this)[known->dim]) : Value{};
  }
  const auto found = std::ranges::find(extras_, name, &Setting::name);
  return found == extras_.end() ? Value{} : found->value;
}

std::vector<Setting> Config::settings() const {
  std::vector<Setting> all;
  all.reserve(kDimCount + extras_.size());
  for (const Dimension& row : kDimensions) {
    if (row.standard || has(row.dim)) all.push_back({std::string(row.key), get(row.key)});
  }
  all.insert(all.end(), extras_.begin(), extras_.end());
  return all;
}

int Config::gpu_count() const {
  return data_parallel_size() * (*this)[Dim::kMp] * (*this)[Dim::kPp] * (*this)[Dim::kCp];
}

std::int64_t Config::accumulation_steps(std::int64_t global_batch_size) const {
  return global_batch_size / data_parallel_size() / (*this)[Dim::kMicroBatch];
}

RecomputeLevel Config::recompute_level() const {
  return (*this)[Dim::kRecompute] == 0 ? kNoRecompute
                                       : static_cast<RecomputeLevel>((*this)[Dim::kGranularity]);
}

std::string Config::identity() const {
  // Neutral values are left out, so that adding a dimension changes no stored identity.
  std::string key;
  for (const Dimension& row : kDimensions) {
    const int number = (*this)[row.dim];
    if (number == row.neutral || is_moot(*this, row.dim)) continue;
    key.append(row.label).append(std::to_string(number)).push_back(' ');
  }
  std::vector<const Setting*> sorted;
  sorted.reserve(extras_.size());
  for (const Setting& extra : extras_) sorted.push_back(&extra);
  std::ranges::sort(sorted, {}, &Setting::name);
  for (const Setting* extra : sorted) {
    const std::string text = to_text(extra->value);
    key += fmt::format("{}={}:{} ", extra->name, text.size(), text);
  }
  return key;
}

std::string Config::summary() const {
  const Config& self = *this;
  std::string text = fmt::format("dp{} mp{} pp{}", self[Dim::kDp], self[Dim::kMp], self[Dim::kPp]);
  for (const Dim dim : {Dim::kVpp, Dim::kCp, Dim::kEp, Dim::kSharding}) {
    if (self[dim] > 1) text += fmt::format(" {}{}", dimension(dim).label, self[dim]);
  }
  if (self[Dim::kSharding] > 1) text += fmt::format(" stage{}", self[Dim::kStage]);
  text += fmt::format(" mbs{}", self[Dim::kMicroBatch]);
  if (self[Dim::kSequenceParallel] != 0) text += " sp";
  if (self[Dim::kRecompute] != 0)
    text += fmt::format(" recompute={}", kLevelNames[recompute_level()]);
  for (const Setting& extra : extras_)
    text += fmt::format(" {}={}", extra.name, to_text(extra.value));
  return text;
}

}  // namespace partune::search
