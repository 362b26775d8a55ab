#include "search/model/features.h"

#include <algorithm>
#include <cmath>

namespace partune::search {
namespace {

constexpr std::size_t kMostSegments = 4;  // of the curve fitted to an ordered knob
constexpr std::size_t kMostUnrelatedValues = 16;

template <double Layout::* kDegree>
double doublings(const Layout& layout) {
  return std::log2(layout.*kDegree);
}

template <int kStage>
double shards_from(const Layout& layout) {
  return layout.zero_stage >= kStage ? 1 : 0;
}

template <RecomputeLevel kLevel>
double recomputes(const Layout& layout) {
  return layout.recompute >= kLevel ? layout.repeated_share : 0;
}

template <Repeated kPart>
double repeats(const Layout& layout) {
  return layout.repeated == kPart ? 1 : 0;
}

template <Schedule kSchedule>
double follows(const Layout& layout) {
  return layout.schedule == kSchedule ? 1 : 0;
}

double experts_less_split(const Layout& layout) {
  return std::log2(layout.tensor / layout.expert_tensor);
}

double pipelined(const Layout& layout) { return layout.pipeline > 1 ? 1 : 0; }
double divides_sequence(const Layout& layout) { return layout.sequence_parallel == true ? 1 : 0; }
double few_micro_batches(const Layout& layout) { return 1 / layout.micro_batches; }

double tensor_in_pipeline(const Layout& layout) {
  return std::log2(layout.tensor) * pipelined(layout);
}

double hybrid_sharding(const Layout& layout) {
  return std::log2(layout.replicas) * shards_from<1>(layout);
}

struct BuiltIn {
  double (*value)(const Layout&);
  Influence influence;
};

// Time, distance, activations, state.
constexpr BuiltIn kBuiltIn[] = {
    {doublings<&Layout::tensor>, {0.03, 0.7, 0.04, 0.04}},
    {doublings<&Layout::pipeline>, {0.03, 0.3, 0.05, 0.04}},
    {doublings<&Layout::micro_batch_size>, {0.03, 0.4, 0.04, 0}},
    {doublings<&Layout::chunks>, {0.04, 0.4, 0.05, 0}},
    {doublings<&Layout::context>, {0.08, 0.5, 0.06, 0.1}},
    {doublings<&Layout::expert>, {0.08, 0.5, 0.06, 0.1}},
    {pipelined, {0.05, 0.5, 0.07, 0.1}},
    {divides_sequence, {0.05, 0.3, 0.06, 0}},
    {shards_from<1>, {0.04, 0.3, 0, 0.12}},
    {shards_from<2>, {0.05, 0.4, 0, 0.15}},
    {shards_from<3>, {0.08, 0.5, 0.03, 0.2}},
    {recomputes<kCoreAttention>, {0.01, 0.1, 0.09, 0}},
    {recomputes<kFullAttention>, {0.015, 0.15, 0.09, 0}},
    {recomputes<kFull>, {0.02, 0.2, 0.15, 0}},
    {tensor_in_pipeline, {0.04, 0.2, 0, 0}},
    {few_micro_batches, {0.03, 0.3, 0.12, 0}},
    {hybrid_sharding, {0.015, 0.15, 0, 0.04}},
    {experts_less_split, {0.05, 0.4, 0.05, 0.04}},
    {repeats<Repeated::kCheapModules>, {0.015, 0.15, 0.1, 0}},
    {repeats<Repeated::kMlp>, {0.02, 0.2, 0.15, 0}},
    {follows<kAllForwardFirst>, {0.05, 0.4, 0.1, 0}},
    {follows<kZeroBubble>, {0.05, 0.4, 0.1, 0}},
    {follows<kZeroBubbleV>, {0.05, 0.4, 0.1, 0}},
};

// Two values of a knob differ in two features, so by 1.4 times this.
constexpr Influence kKnobInfluence{0.12, 0.4, 0.25, 0.1, true};

}  // namespace

std::size_t Features::Knob::width() const {
  return ordered ? std::min(values.size() - 1, kMostSegments) : values.size();
}

void Features::Knob::append(const Value& value, std::vector<double>& features) const {
  const std::size_t rank = std::ranges::find(values, value) - values.begin();
  const double position = static_cast<double>(rank * width()) / (values.size() - 1);
  for (std::size_t i = 0; i < width(); ++i) {
    const double is_this_value = i == rank ? 1 : 0;
    features.push_back(ordered ? std::clamp(position - i, 0.0, 1.0) - 0.5 : is_this_value);
  }
}

Features::Features(const Job& job, std::span<const Config* const> configs) {
  for (std::size_t row = 0; row < std::size(kBuiltIn); ++row) {
    const auto value = kBuiltIn[row].value;
    const auto differs = [&](const Config* config) {
      return value(Layout(job, *config)) != value(Layout(job, *configs[0]));
    };
    if (std::ranges::none_of(configs, differs)) continue;
    varying_.push_back(row);
    influences_.push_back(kBuiltIn[row].influence);
  }
  for (const Config* config : configs) {
    for (const Setting& extra : config->extras()) {
      auto knob = std::ranges::find(knobs_, extra.name, &Knob::name);
      if (knob == knobs_.end()) knob = knobs_.insert(knob, {extra.name});
      if (std::ranges::count(knob->values, extra.value) == 0) knob->values.push_back(extra.value);
    }
  }
  std::erase_if(knobs_, [](const Knob& knob) { return knob.values.size() < 2; });
  for (Knob& knob : knobs_) {
    const bool numeric = std::ranges::all_of(
        knob.values, [](const Value& value) { return as_number(value).has_value(); });
    if (numeric) std::ranges::sort(knob.values, {}, as_number);
    knob.ordered = knob.values.size() > (numeric ? 2 : kMostUnrelatedValues);
    influences_.insert(influences_.end(), knob.width(), kKnobInfluence);
  }
}

std::vector<double> Features::of(const Config& config, const Layout& layout) const {
  std::vector<double> features;
  features.reserve(influences_.size());
  for (const std::size_t row : varying_) features.push_back(kBuiltIn[row].value(layout));
  for (const Knob& knob : knobs_) knob.append(config.get(knob.name), features);
  return features;
}

Profile::Profile(const Job& job, const Features& encoding, const Config& config) {
  Layout layout(job, config);
  features = encoding.of(config, layout);
  memory = memory_terms(job, layout);
  // The longest sample decides the memory, but not the time.
  if (!job.padded_lengths.empty())
    layout.tokens *= job.padded_length(layout.micro_batch_size) / job.sequence;
  pass_size = layout.tokens * layout.context / job.sequence;
  time = time_terms(job, layout);
  const TimeRates rates = nominal_time_rates(job);
  const double arithmetic_s =
      time.micro_batches *
      (time.layers * (time.needed.total_s() + time.repeated.total_s()) + time.head_s) /
      time.pipeline * rates.matmul_slowdown;
  overhead_share = 1 - arithmetic_s / step_time(time, rates).total_s();
}

}  // namespace partune::search
