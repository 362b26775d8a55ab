#include "search/space/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

namespace partune::search {
namespace {

constexpr std::string_view kLevelNames[] = {"", "core_attn", "full_attn", "full"};
constexpr std::string_view kScheduleNames[] = {"1f1b", "gpipe", "zero_bubble", "zero_bubble_v"};
constexpr std::string_view kModuleNames[] = {"attention", "cheap", "mlp"};

constexpr std::array<Dimension, kDimCount> kDimensions{{
    {Dim::kMp, "mp_degree", "mp", DimKind::kCount, 1, true},
    {Dim::kSharding, "sharding_degree", "sharding", DimKind::kCount, 1, true},
    {Dim::kPp, "pp_degree", "pp", DimKind::kCount, 1, true},
    {Dim::kDp, "dp_degree", "dp", DimKind::kCount, 1, true},
    {.dim = Dim::kStage,
     .key = "sharding_stage",
     .label = "stage",
     .kind = DimKind::kCount,
     .neutral = 1,
     .standard = true,
     .matters = [](const Config& config) { return config[Dim::kSharding] > 1; },
     .repeat_rule = "S9",
     .repeat_reason = "without sharding, the stage makes no difference"},
    {Dim::kMicroBatch, "micro_batch_size", "mbs", DimKind::kCount, 1, true},
    {Dim::kVpp, "vpp_degree", "vpp", DimKind::kCount, 1, true},
    {Dim::kRecompute, "use_recompute", "recompute", DimKind::kSwitch, 0, true},
    {.dim = Dim::kGranularity,
     .key = "recompute_granularity",
     .label = "granularity",
     .kind = DimKind::kChoice,
     .neutral = kFull,
     .standard = true,
     .choices = kLevelNames,
     .matters = [](const Config& config) { return config[Dim::kRecompute] != 0; },
     .repeat_rule = "S10",
     .repeat_reason = "without recompute, the granularity makes no difference"},
    {Dim::kCp, "cp_degree", "cp", DimKind::kCount, 1, false},
    {Dim::kEp, "ep_degree", "ep", DimKind::kCount, 1, false},
    {Dim::kSequenceParallel, "sequence_parallel", "sp", DimKind::kSwitch, 0, false},
    {Dim::kEtp, "etp_degree", "etp", DimKind::kCount, 1, false},
    {.dim = Dim::kSchedule,
     .key = "pp_schedule",
     .label = "schedule",
     .kind = DimKind::kChoice,
     .neutral = kOneForwardOneBackward,
     .standard = false,
     .choices = kScheduleNames,
     .matters = [](const Config& config) { return config[Dim::kPp] > 1; },
     .repeat_rule = "schedule_without_pp",
     .repeat_reason = "with pp 1, there is no pipeline to schedule"},
    {.dim = Dim::kRecomputedPercent,
     .key = "recomputed_percent",
     .label = "percent",
     .kind = DimKind::kCount,
     .neutral = 100,
     .standard = false,
     .most = 100,
     .matters = [](const Config& config) { return config.recompute_level() == kFull; },
     .repeat_rule = "percent_without_full",
     .repeat_reason = "recomputed_percent applies only to full recompute"},
    {.dim = Dim::kRecomputedModules,
     .key = "recomputed_modules",
     .label = "modules",
     .kind = DimKind::kChoice,
     .neutral = kAttentionCore,
     .standard = false,
     .choices = kModuleNames,
     .matters = [](const Config& config) { return config.recompute_level() == kCoreAttention; },
     .repeat_rule = "modules_without_selective",
     .repeat_reason = "recomputed_modules applies only to the granularity core_attn"},
}};

}  // namespace

std::optional<double> as_number(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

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
    case DimKind::kChoice: return std::string(dimension(dim).choices[number]);
    case DimKind::kCount: break;
  }
  return std::int64_t{number};
}

std::optional<int> encode(Dim dim, const Value& value) {
  const auto* integer = std::get_if<std::int64_t>(&value);
  switch (dimension(dim).kind) {
    case DimKind::kCount:
      if (integer && *integer >= 1 && *integer <= dimension(dim).most) return *integer;
      break;
    case DimKind::kSwitch:
      if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
      if (integer && (*integer == 0 || *integer == 1)) return *integer;
      break;
    case DimKind::kChoice:
      if (const auto* name = std::get_if<std::string>(&value); name && !name->empty()) {
        const auto choices = dimension(dim).choices;
        const auto found = std::ranges::find(choices, *name);
        if (found != choices.end()) return found - choices.begin();
      }
      break;
  }
  return std::nullopt;
}

std::string describe_values(Dim dim) {
  const Dimension& row = dimension(dim);
  if (row.kind == DimKind::kSwitch) return "true or false";
  if (row.kind == DimKind::kCount) {
    return row.most < Dimension{}.most ? fmt::format("from 1 to {}", row.most) : "1 or more";
  }
  std::vector<std::string_view> names(row.choices.begin(), row.choices.end());
  std::erase(names, "");
  if (dim == Dim::kGranularity) std::ranges::reverse(names);  // as Paddle lists them
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    text += fmt::format("{}\"{}\"", i == 0 ? "" : i + 1 < names.size() ? ", " : " or ", names[i]);
  }
  return text;
}

Config& Config::set(std::string_view name, const Value& value) {
  if (const Dimension* known = find_dimension(name)) {
    const std::optional<int> number = is_null(value) ? kUnset : encode(known->dim, value);
    if (!number && (known->standard || known->kind != DimKind::kChoice)) {
      throw std::invalid_argument(fmt::format("{} cannot be {}", name, to_text(value)));
    }
    set(known->dim, number.value_or(kUnset));
    std::erase_if(extras_, [&](const Setting& extra) { return extra.name == name; });
    if (number) return *this;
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
    if (has(known->dim) || reads_as_one) return decode(known->dim, (*this)[known->dim]);
  }
  const auto found = std::ranges::find(extras_, name, &Setting::name);
  return found == extras_.end() ? Value{} : found->value;
}

std::vector<Setting> Config::settings() const {
  if (!has_layout()) return extras_;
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

double Config::degree_product() const {
  double product = 1;
  for (const Dim dim : {Dim::kDp, Dim::kSharding, Dim::kMp, Dim::kPp, Dim::kCp}) {
    product *= (*this)[dim];
  }
  return product;
}

void Config::complete_dp(int gpus) {
  if (!has(Dim::kDp)) set(Dim::kDp, std::max(1, static_cast<int>(gpus / degree_product())));
}

std::int64_t Config::accumulation_steps(std::int64_t global_batch_size) const {
  return global_batch_size / data_parallel_size() / (*this)[Dim::kMicroBatch];
}

RecomputeLevel Config::recompute_level() const {
  return (*this)[Dim::kRecompute] == 0 ? kNoRecompute
                                       : static_cast<RecomputeLevel>((*this)[Dim::kGranularity]);
}

void Config::erase(std::string_view extra) {
  std::erase_if(extras_, [&](const Setting& each) { return each.name == extra; });
}

std::string Config::identity() const {
  // Neutral values are left out, so that adding a dimension changes no stored identity.
  std::string key;
  for (const Dimension& row : kDimensions) {
    const int number = (*this)[row.dim];
    if (number == neutral(row.dim) || is_moot(row.dim)) continue;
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

std::string Config::family() const { return Config(*this).set(Dim::kMicroBatch, 1).identity(); }

std::vector<Config::Word> Config::summary_words() const {
  const Config& self = *this;
  std::vector<Word> words;
  const auto add = [&](Word::Kind kind, Dim dim, const std::string& value) {
    const std::string label(dimension(dim).label);
    words.push_back({kind, label, label + value});
  };
  const auto add_degree = [&](Dim dim) {
    add(Word::Kind::kLayout, dim, std::to_string(self[dim]));
  };
  const auto add_other = std::bind_front(add, Word::Kind::kDimension);
  if (has_layout()) {
    for (const Dim dim : {Dim::kDp, Dim::kMp, Dim::kPp}) add_degree(dim);
    for (const Dim dim : {Dim::kVpp, Dim::kCp, Dim::kEp, Dim::kSharding}) {
      if (self[dim] > 1) add_degree(dim);
    }
    if (self[Dim::kSharding] > 1) add_degree(Dim::kStage);
    if (self[Dim::kEtp] != self[Dim::kMp]) add_degree(Dim::kEtp);
    add_other(Dim::kMicroBatch, std::to_string(self[Dim::kMicroBatch]));
    if (self[Dim::kSequenceParallel] != 0) add_other(Dim::kSequenceParallel, "");
    if (self[Dim::kRecompute] != 0)
      add_other(Dim::kRecompute, fmt::format("={}", kLevelNames[recompute_level()]));
    for (const Dimension& row : kDimensions) {
      if (!row.standard && row.matters && self[row.dim] != row.neutral && !is_moot(row.dim))
        add_other(row.dim, "=" + to_text(decode(row.dim, self[row.dim])));
    }
  }
  for (const Setting& extra : extras_)
    words.push_back({Word::Kind::kExtra, extra.name, extra.name + "=" + to_text(extra.value)});
  return words;
}

std::string Config::summary() const {
  std::string text;
  for (const Word& word : summary_words()) text.append(text.empty() ? "" : " ").append(word.text);
  return text.empty() ? "your settings" : text;
}

}  // namespace partune::search
