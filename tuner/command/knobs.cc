#include "tuner/command/knobs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "tuner/invocation/names.h"
#include "tuner/invocation/questions.h"
#include "tuner/spec/knob_table.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Knob;
using search::Value;

constexpr std::size_t kMostOfOneMeaning = 3;
constexpr std::array<std::string_view, 7> kPartNames{
    "compute", "batch", "data", "padding", "optimizer", "communication", "memory"};

// The value that would turn off what the user's own turns on, whichever way the name points.
std::optional<Value> opposite_of(const KnobTarget& target) {
  if (count_in(target) > 0) return std::int64_t{0};
  if (std::ranges::count(target.choices, "none") > 0 && target.own != Value("none")) return "none";
  const std::optional<bool> is_on = to_bool(search::to_text(target.own));
  if (!is_on || !target.can_take(!*is_on)) return std::nullopt;
  return !*is_on;
}

class KnobFinder {
 public:
  KnobFinder(const Spec& spec, const Invocation& command, const search::Hardware& hardware,
             const search::ScriptOptions& script, const search::Probed& probed)
      : spec_(spec),
        command_(command),
        origins_(script.origins),
        probed_(probed),
        workers_(std::max(hardware.gpu_count(), probed.workers)),
        targets_(list_targets(command, script)) {
    facts_.set("on_cpu", hardware.is_cpu)
        .set("workers", workers_)
        .set("has_layout", spec.has_layout)
        .set("has_fp8", hardware.fp8_tflops > 0)
        .set("streams", probed.streams)
        .set("waits_for_restarts", probed.waits_for_restarts())
        .set("has_batch_norm", probed.has_batch_norm);
  }

  std::vector<FoundKnob> all() && {
    if (!spec_.has_layout) add_micro_batch();
    for (const Node& row : knob_table().find("knobs")->children) {
      if (!holds(row.find("when"))) continue;
      if (const Node* variable = row.find("variable")) {
        add_by_row(row, {.name = variable->text, .place = {Place::kVariable, variable->text}});
        continue;
      }
      add_all_of(row);
    }
    return std::move(found_);
  }

  std::vector<FoundKnob> recompute_switches() && {
    add_all_of(*knob_table().find("knobs")->find("recompute"));
    std::erase_if(found_, [](const FoundKnob& each) { return each.knob.own > 0; });
    return std::move(found_);
  }

 private:
  bool holds(const Node* formula) const {
    return formula == nullptr ||
           search::is_truthy(evaluate_formula(command_, formula->text, facts_));
  }

  std::vector<KnobTarget> named(const Node& pattern) const {
    std::vector<KnobTarget> some;
    for (const KnobTarget& target : targets_) {
      if (some.size() < kMostOfOneMeaning && fits_meaning(target.name, pattern))
        some.push_back(target);
    }
    return some;
  }

  // The setting nearest to that role in the script's source, of those that fit what was measured.
  std::optional<KnobTarget> traced(const std::string& role, const auto& fits) const {
    if (!origins_.contains(role)) return std::nullopt;
    for (const std::string& origin : origins_.at(role)) {
      for (KnobTarget target : targets_) {
        target.is_traced = true;
        if (is_origin(origin, target.name) && !may_be_knob(target.name) && fits(target))
          return target;
      }
    }
    return std::nullopt;
  }

  // A key whose default stands in the code, as with yacs, and which a config file may overrule.
  std::optional<KnobTarget> key_for_workers() const {
    const auto keys = origins_.find("workers_key");
    const ArgumentFiles& files = command_.files();
    if (keys == origins_.end() || keys->second.empty() || files.recipes().empty())
      return std::nullopt;
    const std::string& key = keys->second.front();
    return KnobTarget{.name = as_in_knob_table(key),
                      .place = {Place::kFile, files.all()[files.recipes().front()].path, key},
                      .own = std::int64_t{probed_.loader_workers},
                      .is_traced = true};
  }

  void add_all_of(const Node& row) {
    const std::size_t first = found_.size();
    const std::vector<KnobTarget> by_name = named(*row.find("names"));
    for (const KnobTarget& target : by_name) add_by_row(row, target);
    const auto has_workers = [&](const KnobTarget& each) {
      return search::as_number(each.own) == probed_.loader_workers;
    };
    if (row.key == "loader_workers" && std::ranges::none_of(by_name, has_workers)) {
      std::optional<KnobTarget> target = traced("workers", has_workers);
      if (!target) target = key_for_workers();
      if (target) add_by_row(row, *target);
    }
    const auto is_on = [](const FoundKnob& each) { return each.knob.own == 0; };
    if (row.key == "recompute" && probed_.recomputes == true &&
        std::ranges::none_of(std::span(found_).subspan(first), is_on)) {
      const auto has_opposite = [](const KnobTarget& each) {
        return opposite_of(each).has_value();
      };
      if (const auto target = traced("recompute", has_opposite))
        add(row, {target->own, *opposite_of(*target)}, 0, *target);
    }
  }

  // By the search's own dimensions, or by the user's --vary.
  bool is_set_already(const KnobTarget& target) const {
    return std::ranges::any_of(spec_.run_cmd.dimensions, [&](const EditRule& rule) {
      const std::string name = as_in_knob_table(rule.key.empty() ? rule.target : rule.key);
      const auto is_its_flag = [&](const search::Setting& each) {
        return same_option(each.name, rule.target);
      };
      return (rule.expression || rule.when) &&
             (key_matches(as_in_knob_table(target.name), name) ||
              (rule.key.empty() && same_option(rule.target, target.place.name)) ||
              std::ranges::any_of(target.switches, is_its_flag));
    });
  }

  void add(const Node& row, std::vector<Value> values, std::size_t own, KnobTarget target,
           std::optional<KnobTarget> tied = {}) {
    const auto is_taken = [&](const FoundKnob& each) { return each.target.name == target.name; };
    if (values.size() < 2 || is_set_already(target) || std::ranges::any_of(found_, is_taken))
      return;
    Knob knob{.name = target.name, .values = std::move(values), .own = own};
    // The layout's own names are taken.
    if (search::find_dimension(knob.name)) std::ranges::replace(knob.name, '_', '-');
    const auto number = [&](const char* key, double usual) {
      return row.find(key) ? parse_number(row.find(key)->text).value() : usual;
    };
    knob.chance = number("chance", knob.chance);
    knob.gain = number("gain", knob.gain);
    knob.doubt = number("doubt", knob.doubt);
    knob.risk = number("risk", knob.risk);
    knob.start_up_s = number("start_up_s", 0);
    knob.memory = static_cast<int>(number("memory", 0));
    if (const Node* part = row.find("part"))
      knob.part = Knob::Part(std::ranges::find(kPartNames, part->text) - kPartNames.begin());
    if (const Node* suits = row.find("suits"))
      knob.when.emplace(suits->text, std::span<const std::string>());
    if (const Node* changes = row.find("changes"); changes != nullptr && holds(changes))
      knob.changes = search::to_text(evaluate_formula(command_, changes->text, facts_));
    found_.push_back({std::move(knob), std::move(target), std::move(tied)});
  }

  // The row's values that this job can take, as it spells them. `own` becomes one of them.
  std::vector<Value> values_for(const Node& row, const KnobTarget& target, Value& own) const {
    std::vector<Value> values;
    if (const Node* listed = row.find("values")) {
      for (const Node& each : listed->children)
        values.push_back(each.is_text() ? Value(each.text) : typed_value(each));
    } else {
      values = {false, true};
    }
    if (std::holds_alternative<bool>(values.front())) {
      if (is_negated(target.name)) std::ranges::reverse(values);
      const std::optional<bool> is_on = to_bool(search::to_text(own));
      if (is_on) own = *is_on;
    } else if (search::as_number(values.front()) && search::as_number(own)) {
      own = std::int64_t{std::llround(*search::as_number(own))};
      if (std::ranges::count(values, own) == 0) values.push_back(own);
      std::ranges::sort(values);
    }
    const Node* needs = row.find("needs");
    std::erase_if(values, [&](const Value& value) {
      const std::string text = search::to_text(value);
      return value != own &&
             (!target.can_take(value) || !holds(needs != nullptr ? needs->find(text) : nullptr));
    });
    return values;
  }

  void add_by_row(const Node& row, const KnobTarget& target) {
    Value own = target.own;
    if (const Node* unset = row.find("unset"); unset != nullptr && search::is_null(own))
      own = typed_value(*unset);
    std::vector<Value> values = values_for(row, target, own);
    if (const Node* reversed = row.find("reversed"); reversed != nullptr && holds(reversed))
      std::ranges::reverse(values);
    const auto place = std::ranges::find(values, own);
    if (place == values.end()) return;  // so the name means something else here
    // A slower value is of use only if it takes less memory.
    if (row.find("memory") == nullptr || row.find("memory")->text != "1")
      values.erase(values.begin(), place);
    const std::size_t at = std::ranges::find(values, own) - values.begin();
    add(row, std::move(values), at, target);
  }

  std::vector<KnobTarget> counts_named(const char* role) const {
    std::vector<KnobTarget> counts = named(*knob_table().find("batch")->find(role));
    std::erase_if(counts, [](const KnobTarget& each) { return count_in(each) == 0; });
    return counts;
  }

  // Halves and doubles of the user's value that divide the whole, and the whole.
  static std::vector<Value> splits_of(std::int64_t whole, std::int64_t own) {
    std::vector<Value> values{own, whole};
    for (std::int64_t size = own; size % 2 == 0;) values.emplace_back(size /= 2);
    for (std::int64_t size = 2 * own; whole % size == 0; size *= 2) values.emplace_back(size);
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    return values;
  }

  // Of one worker, or of them all.
  bool counts(const KnobTarget& target, double measured) const {
    return measured > 0 &&
           (count_in(target) == measured || count_in(target) == measured * workers_);
  }

  // Where no name fits what was measured, a traced setting goes first.
  void trace_unless_named(std::vector<KnobTarget>& by_name, const char* role,
                          const auto& fits) const {
    if (probed_.passes <= 1 || std::ranges::any_of(by_name, fits)) return;
    if (const auto target = traced(role, fits)) by_name.insert(by_name.begin(), *target);
  }

  void add_splits(std::int64_t whole, const KnobTarget& target, bool falls,
                  std::optional<KnobTarget> tied) {
    std::vector<Value> values = splits_of(whole, count_in(target));
    if (falls) std::ranges::reverse(values);
    const std::size_t own = std::ranges::find(values, Value(count_in(target))) - values.begin();
    add(*knob_table().find("batch")->find("knob"), std::move(values), own, target, std::move(tied));
  }

  bool may_derive_accumulation(const std::vector<KnobTarget>& sizes) const {
    if (!counts_named("total").empty()) return true;
    if (sizes.empty() || !origins_.contains("accumulation")) return false;
    return std::ranges::any_of(origins_.at("accumulation"), [&](const std::string& origin) {
      return is_origin(origin, sizes.front().name);
    });
  }

  void add_micro_batch() {
    std::vector<KnobTarget> sizes = counts_named("micro");
    std::ranges::move(counts_named("micro_or_total"), std::back_inserter(sizes));
    const auto is_size = [&](const KnobTarget& each) {
      return counts(each, probed_.micro_batch) ||
             counts(each, probed_.micro_batch * probed_.passes);
    };
    for (const char* role : {"batch", "batch_by_value"}) trace_unless_named(sizes, role, is_size);
    // With two models, a batch has two passes.
    std::vector<KnobTarget> steps = counts_named("accumulation");
    const auto is_steps = [&](const KnobTarget& each) {
      return (counts(each, probed_.passes) ||
              (probed_.batches > 1 && counts(each, probed_.batches))) &&
             (sizes.empty() || each.name != sizes.front().name);
    };
    trace_unless_named(steps, "accumulation", is_steps);
    if (steps.empty() && !may_derive_accumulation(sizes))
      trace_unless_named(steps, "accumulation_by_value", is_steps);
    steps.empty() ? add_parts_of_total(sizes) : add_with_accumulation(sizes, steps.front());
  }

  // The script works out its accumulation from its total.
  void add_parts_of_total(const std::vector<KnobTarget>& sizes) {
    std::int64_t total = 0;
    for (const KnobTarget& each : counts_named("total")) total = std::gcd(total, count_in(each));
    std::vector<KnobTarget> micros = counts_named("micro");
    // A total may count tokens, or stand in the code.
    const std::int64_t measured = std::llround(probed_.samples_per_step);
    if (measured > 0 && total % measured == 0) total = measured;
    if (micros.empty() && probed_.passes != 1) {
      std::ranges::copy_if(sizes, std::back_inserter(micros), [&](const KnobTarget& each) {
        return workers_ * count_in(each) < total;
      });
    }
    for (const KnobTarget& micro : micros) {
      if (total > 0 && total % (workers_ * count_in(micro)) == 0)
        add_splits(total / workers_, micro, false, {});
    }
  }

  void add_with_accumulation(const std::vector<KnobTarget>& sizes, const KnobTarget& steps) {
    const auto size = std::ranges::find_if(sizes, [&](const KnobTarget& each) {
      return probed_.micro_batch == count_in(each) ||
             probed_.samples_per_step == count_in(each) * count_in(steps) * workers_;
    });
    const auto is_split = [&](const KnobTarget& each) {
      return counts(each, probed_.micro_batch * count_in(steps));
    };
    if (size == sizes.end() && std::ranges::any_of(sizes, is_split)) {
      add_splits(std::llround(probed_.micro_batch) * count_in(steps), steps, true, {});
    } else if (!sizes.empty()) {
      const KnobTarget& micro = size != sizes.end() ? *size : sizes.front();
      // Some scripts share the accumulation steps out among the workers.
      const std::int64_t whole = count_in(micro) * count_in(steps);
      const bool is_shared = probed_.micro_batch == count_in(micro) &&
                             probed_.samples_per_step == whole && count_in(steps) % workers_ == 0;
      add_splits(is_shared ? whole / workers_ : whole, micro, false, steps);
    }
  }

  const Spec& spec_;
  const Invocation& command_;
  const search::Origins& origins_;
  const search::Probed& probed_;
  const std::int64_t workers_;
  const std::vector<KnobTarget> targets_;
  search::Config facts_;
  std::vector<FoundKnob> found_;
};

}  // namespace

void FoundKnob::apply(const Value& value, const std::optional<std::string>& home,
                      Draft& draft) const {
  target.write(value, home, draft);
  if (tied)
    tied->write(count_in(target) * count_in(*tied) / std::get<std::int64_t>(value), home, draft);
}

bool FoundKnob::is_refuted_by(const Value& value, const std::optional<search::Probed>& seen,
                              const search::Probed& own) const {
  if (!target.is_traced && !(tied && tied->is_traced)) return false;
  if (!seen) return true;
  switch (knob.part) {
    case Knob::Part::kData: return search::as_number(value) != seen->loader_workers;
    case Knob::Part::kBatch:
      return seen->micro_batch == own.micro_batch ||
             seen->micro_batch * seen->passes != own.micro_batch * own.passes;
    default: return seen->recomputes == true;
  }
}

std::vector<FoundKnob> find_recompute_switches(const Spec& spec, const Invocation& command,
                                               const search::Hardware& hardware,
                                               const search::ScriptOptions& script,
                                               const search::Probed& probed) {
  if (!spec.search.finds_knobs) return {};
  return KnobFinder(spec, command, hardware, script, probed).recompute_switches();
}

std::vector<FoundKnob> find_knobs(const Spec& spec, const Invocation& command,
                                  const search::Hardware& hardware,
                                  const search::ScriptOptions& script,
                                  const search::Probed& probed) {
  if (!spec.search.finds_knobs) return {};
  return KnobFinder(spec, command, hardware, script, probed).all();
}

}  // namespace partune::tuner
