#include "tuner/report/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "launcher/text.h"
#include "tuner/record/score_scale.h"
#include "tuner/report/caveats.h"
#include "tuner/report/gain.h"
#include "tuner/report/report.h"
#include "tuner/report/training.h"
#include "tuner/text/csv.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Value;
using storage::Trial;

Value value_of(const auto& held) { return held; }
Value value_of(std::string_view text) { return text.empty() ? Value{} : std::string(text); }
Value value_of(const std::string& text) { return value_of(std::string_view(text)); }
template <typename Held>
Value value_of(const std::optional<Held>& held) {
  return held ? Value(*held) : Value{};
}

struct Subject {
  const Report& report;
  const Trial& trial;
  const search::Result& result = Report::result_of(trial);
  const search::Standing* standing = report.standing(trial.id);
};

struct Field {
  std::string_view name;
  Value (*read)(const Subject&);
};

constexpr std::size_t kFieldsBeforeDimensions = 2;
constexpr Field kFields[] = {
    {"id", [](const Subject& it) { return value_of(it.trial.id); }},
    {"place", [](const Subject& it) { return value_of(it.report.place(it.trial.id)); }},
    {"outcome", [](const Subject& it) { return value_of(it.report.outcome_name(it.trial)); }},
    {"cause",
     [](const Subject& it) {
       return value_of(it.report.is_running(it.trial) ? "" : it.result.cause.name());
     }},
    {"score", [](const Subject& it) { return value_of(it.result.score); }},
    {"score_error", [](const Subject& it) { return value_of(it.result.score_error); }},
    {"peak_memory_mib", [](const Subject& it) { return value_of(it.result.peak_memory_mib); }},
    {"duration_s", [](const Subject& it) { return value_of(it.report.duration_s(it.trial)); }},
    {"purpose", [](const Subject& it) { return value_of(to_string(it.trial.purpose)); }},
    {"counts", [](const Subject& it) { return value_of(it.trial.counts()); }},
    {"predicted_score", [](const Subject& it) { return value_of(it.trial.prediction.score); }},
    {"predicted_memory_mib",
     [](const Subject& it) { return value_of(it.trial.prediction.memory_mib); }},
    {"evidence", [](const Subject& it) { return value_of(it.trial.evidence.line); }},
    {"log_dir", [](const Subject& it) { return value_of(it.trial.log_dir); }},
    {"pooled_score",
     [](const Subject& it) { return it.standing ? Value(it.standing->score) : Value{}; }},
    {"remarks",
     [](const Subject& it) {
       return it.standing ? value_of(join(remarks_on(*it.standing), "; ")) : Value{};
     }},
    {"warnings",
     [](const Subject& it) {
       const bool is_winner = it.standing && it.standing == it.report.winner() &&
                              it.standing->typical_trial_id == it.trial.id;
       return is_winner ? value_of(join(caveats(it.report), "; ")) : Value{};
     }},
    {"sweep_state", [](const Subject& it) { return value_of(it.report.state); }},
    {"sweep_ending", [](const Subject& it) { return value_of(it.report.run.ending_reason); }},
};

constexpr std::string_view kRuleField = "rule";  // of the configurations that were not run

using search::as_number;
using search::is_null;

// id and place, the dimensions, and then the result: the columns of the CSV report.
std::vector<std::string> field_names(const Report& report) {
  std::vector<std::string> names;
  for (const Field& field : kFields) names.emplace_back(field.name);
  const std::vector<std::string> dimensions = report.dimension_names();
  names.insert(names.begin() + kFieldsBeforeDimensions, dimensions.begin(), dimensions.end());
  return names;
}

Value field_value(const Report& report, const Trial& trial, const std::string& name) {
  const Field* field = std::ranges::find(kFields, name, &Field::name);
  return field == std::end(kFields) ? trial.config.get(name) : field->read({report, trial});
}

// The field's own name, also for a dimension's short one.
std::string checked_name(const Report& report, std::string_view flag, std::string_view given) {
  std::string name(trim(given));
  const std::vector<std::string> names = field_names(report);
  if (std::ranges::count(names, name) > 0 || (flag == "--where" && name == kRuleField)) return name;
  for (const search::Dimension& row : search::dimensions()) {
    if (name == row.label || name == row.key) return std::string(row.key);
  }
  const std::string hint = suggestion(name, names);
  throw InputError(fmt::format("{}: trials have no field \"{}\"{}", flag, name,
                               hint.empty() ? "; they have " + join(names, ", ") : hint));
}

class Condition {
 public:
  Condition(const Report& report, const std::string& text) {
    const std::size_t start = text.find_first_of("=!<>");
    const std::size_t end = text.find_first_not_of("=!<>", start);
    if (end != std::string::npos) {
      relation_ = text.substr(start, end - start);
      operands_ = launcher::split(text.substr(end));
    }
    is_order_ = relation_ == "<" || relation_ == "<=" || relation_ == ">" || relation_ == ">=";
    const bool is_equality = relation_ == "=" || relation_ == "==" || relation_ == "!=";
    if (is_order_ ? operands_.size() != 1 || !parse_number(operands_[0])
                  : !is_equality || operands_.empty()) {
      throw InputError(fmt::format(
          "--where {}: write FIELD=VALUE, FIELD=A,B, FIELD!=VALUE or a bound such as FIELD<=NUMBER",
          text));
    }
    name_ = checked_name(report, "--where", text.substr(0, start));
    for (const std::string& operand : operands_) {
      if (name_ != "outcome" || search::parse_outcome(to_lower(operand)) ||
          operand == kStillRunning)
        continue;
      throw InputError(
          fmt::format("--where {}: {} is not an outcome such as ok, oom or error", text, operand));
    }
  }

  const std::string& name() const { return name_; }

  bool holds(const Value& value) const {
    if (is_order_) {
      const std::optional<double> number = as_number(value);
      const double bound = *parse_number(operands_[0]);
      if (!number || *number == bound) return number && relation_.ends_with('=');
      return (*number < bound) == relation_.starts_with('<');
    }
    const auto is_spelt = [&](const std::string& operand) {
      if (const auto* flag = std::get_if<bool>(&value)) return to_bool(operand) == *flag;
      if (const auto number = as_number(value)) return parse_number(operand) == number;
      // An unset switch is off.
      if (is_null(value) && to_bool(operand) == false) return true;
      return to_lower(search::to_text(value)) == to_lower(operand);
    };
    return std::ranges::any_of(operands_, is_spelt) == (relation_ != "!=");
  }

 private:
  std::string name_;
  std::string relation_;
  std::vector<std::string> operands_;
  bool is_order_ = false;
};

void sort_by(const std::string& order, Report& report) {
  const std::size_t colon = order.rfind(':');
  const std::string way = colon == std::string::npos ? "" : order.substr(colon + 1);
  if (!way.empty() && way != "asc" && way != "desc") {
    throw InputError(fmt::format("--sort {}: write FIELD, FIELD:asc or FIELD:desc", order));
  }
  const std::string name = checked_name(report, "--sort", order.substr(0, colon));
  const bool higher_is_first =
      name == "score" && report.run.goal.direction == search::Direction::kMaximize;
  const bool descends = way.empty() ? higher_is_first : way == "desc";

  const ScoreScale scale(report.run, report.trials);
  std::vector<std::pair<Value, std::int64_t>> keyed;
  for (const std::int64_t id : report.listed) {
    const Trial& trial = report.trial(id);
    Value value = field_value(report, trial, name);
    if (name == "score" && !is_null(value)) value = *as_number(value) * scale.factor(trial);
    keyed.emplace_back(as_number(value) ? Value(*as_number(value)) : value, id);
  }
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    if (is_null(a.first) || is_null(b.first)) return !is_null(a.first);
    return descends ? b.first < a.first : a.first < b.first;
  });
  std::ranges::transform(keyed, report.listed.begin(),
                         [](const auto& each) { return each.second; });
}

// The last columns of the CSV report, which only some sweeps have. Each has its cells by trial.
struct ExtraColumn {
  std::string name;
  std::map<std::int64_t, Value> cells;
};

std::vector<ExtraColumn> extra_columns(const Report& report) {
  ExtraColumn rehearsed{"rehearsed"};
  ExtraColumn not_rehearsed{"not_rehearsed"};
  ExtraColumn offered{"offer"};
  ExtraColumn offer_command{"offer_command"};
  ExtraColumn limits{"limits"};
  if (const search::Standing* winner = report.winner()) {
    rehearsed.cells[winner->typical_trial_id] = value_of(join(rehearsed_phases(report), "; "));
    not_rehearsed.cells[winner->typical_trial_id] =
        value_of(join(unrehearsed_phases(report), "; "));
    limits.cells[winner->typical_trial_id] = describe_figures(report, *winner);
  } else if (const search::Standing* closest = report.closest()) {
    limits.cells[closest->typical_trial_id] =
        "the closest: it " + describe_figures(report, *closest);
  }
  for (const Offer& offer : offers(report)) {
    offered.cells[offer.standing->typical_trial_id] = describe(offer);
    offer_command.cells[offer.standing->typical_trial_id] = value_of(offer.user_command);
  }
  std::vector<ExtraColumn> columns;
  if (report.baseline() != nullptr) columns = {rehearsed, not_rehearsed, offered, offer_command};
  if (!report.run.goal.requirements.empty()) columns.push_back(std::move(limits));
  return columns;
}

void keep_top(std::int64_t count, Report& report) {
  if (count < 1) throw InputError(fmt::format("--top {}: it must be 1 or more", count));
  std::unordered_set<std::string> seen;
  std::erase_if(report.listed, [&](std::int64_t id) {
    return std::ssize(seen) == count || !seen.insert(report.trial(id).config.identity()).second;
  });
}

}  // namespace

void select(const Selection& selection, Report& report) {
  std::vector<std::string> steps;
  for (const std::string& text : selection.where) {
    const Condition condition(report, text);
    steps.push_back("where " + text);
    if (condition.name() == kRuleField &&
        std::ranges::count(report.dimension_names(), kRuleField) == 0) {
      report.listed.clear();
      std::erase_if(report.pruned,
                    [&](const search::RuledOut& each) { return !condition.holds(each.rule); });
      continue;
    }
    const auto fails = [&](const Trial& trial) {
      return !condition.holds(field_value(report, trial, condition.name()));
    };
    std::erase_if(report.listed, [&](std::int64_t id) { return fails(report.trial(id)); });
    const bool is_about_results = std::ranges::count(kFields, condition.name(), &Field::name) > 0;
    std::erase_if(report.pruned, [&](const search::RuledOut& each) {
      return is_about_results || fails({.config = each.config});
    });
  }
  if (!selection.sort.empty()) {
    sort_by(selection.sort, report);
    steps.push_back("by " + selection.sort);
  }
  if (selection.top) {
    keep_top(*selection.top, report);
    steps.push_back(fmt::format("top {}", *selection.top));
  }
  report.selection = join(steps, ", ");
  report.is_filtered = !selection.where.empty();
  report.is_reordered = !selection.sort.empty() || selection.top;
}

std::string render_csv(const Report& report) {
  const std::vector<std::string> names = field_names(report);
  // With a baseline, the winner's row begins with what it gains.
  std::vector<search::Value> header{"summary", "changes", "user_command"};
  const std::string summary = describe_gain(report);
  if (summary.empty()) header.clear();
  const std::size_t leading_count = header.size();
  header.insert(header.end(), names.begin(), names.end());
  const std::vector<ExtraColumn> extras = extra_columns(report);
  for (const ExtraColumn& column : extras) header.emplace_back(column.name);
  std::string csv = csv_line(header);
  for (const std::int64_t id : report.listed) {
    const storage::Trial& trial = report.trial(id);
    std::vector<search::Value> cells(leading_count);
    if (leading_count > 0 && id == report.winner()->typical_trial_id) {
      std::vector<std::string> changes;
      for (const SettingChange& change : winners_changes(report))
        changes.push_back(describe(change));
      cells = {summary, join(changes, "; "), report.user_command()};
    }
    cells.reserve(header.size());
    for (const std::string& name : names) cells.push_back(field_value(report, trial, name));
    for (const ExtraColumn& column : extras)
      cells.push_back(column.cells.contains(id) ? column.cells.at(id) : Value{});
    csv += csv_line(cells);
  }
  return csv;
}

}  // namespace partune::tuner
