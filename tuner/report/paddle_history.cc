#include "tuner/report/paddle_history.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>
#include <unordered_set>

#include "tuner/config_json.h"

namespace partune::tuner {
namespace {

using search::Outcome;
using search::Setting;
using search::Value;
using storage::Trial;
using Row = std::vector<Setting>;

double rounded(double value, double scale) { return std::round(value * scale) / scale; }

Value memory_cell(std::optional<double> mib, Value unknown) {
  return mib ? Value(std::int64_t{std::llround(*mib)}) : std::move(unknown);
}

Row row_of(const Trial& trial, const std::string& metric_name, Value score, Value memory, Value error) {
  Row row = trial.config.settings();
  row.insert(row.begin(), {"job_id", trial.id});
  row.insert(row.end(), {{"acc_steps", trial.config.accumulation_steps(trial.global_batch_size)},
                         {"global_batch_size", trial.global_batch_size},
                         {"exec_time", rounded(trial.result->duration_s, 1e2)},
                         {metric_name, std::move(score)},
                         {"max_mem_usage", std::move(memory)},
                         {"error_info", std::move(error)}});
  return row;
}

Row success_row(const std::string& metric_name, const std::vector<Trial>& trials,
                const search::Standing& standing) {
  const Trial& trial = *std::ranges::lower_bound(trials, standing.typical_trial_id, {}, &Trial::id);
  // Five decimals, as upstream, unless that would wipe out a small value.
  const double score = std::abs(standing.score) < 0.01 ? standing.score : rounded(standing.score, 1e5);
  return row_of(trial, metric_name, score, memory_cell(standing.peak_memory_mib, std::int64_t{0}), {});
}

std::string python_list_of(std::string_view text) {
  std::string literal = "['";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') literal += '\\';
    literal += letter == '\n' ? ' ' : letter;
  }
  return literal + "']";
}

Row failure_row(const std::string& metric_name, const Trial& trial) {
  const search::Result& result = *trial.result;
  if (result.outcome == Outcome::kOom) {
    return row_of(trial, metric_name, {}, "OOM", python_list_of("Out of memory"));
  }
  const std::string& line = trial.evidence.line;
  return row_of(trial, metric_name, {}, memory_cell(result.peak_memory_mib, {}),
                python_list_of(line.empty() ? to_string(result.outcome) : line));
}

std::vector<Row> history_rows(const std::string& metric_name, const std::vector<Trial>& trials,
                              const search::Ranking& ranking) {
  std::vector<Row> rows;
  std::unordered_set<std::string> listed;
  for (const search::Standing& standing : ranking.standings) {
    listed.insert(standing.config.identity());
    rows.push_back(success_row(metric_name, trials, standing));
  }
  for (const Trial& trial : std::views::reverse(trials)) {  // a candidate's last failure speaks
    if (!trial.result || trial.result->outcome == Outcome::kOk ||
        trial.result->outcome == Outcome::kInterrupted) {
      continue;
    }
    if (listed.insert(trial.config.identity()).second) rows.push_back(failure_row(metric_name, trial));
  }
  std::reverse(rows.begin() + std::ssize(ranking.standings), rows.end());
  return rows;
}

std::string csv_cell(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "";
  std::string text = search::to_text(value);
  // A spreadsheet would run such text as a formula.
  if (std::holds_alternative<std::string>(value) && text.find_first_of("=+-@\t\r") == 0) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

std::string render_history_csv(const std::string& metric_name, const std::vector<Trial>& trials,
                               const search::Ranking& ranking) {
  const std::vector<Row> rows = history_rows(metric_name, trials, ranking);
  // Rows differ in their columns once a dimension has been added to a sweep.
  const Row empty_row = row_of({.result = search::Result{}}, metric_name, {}, {}, {});
  const Row& widest = rows.empty() ? empty_row : *std::ranges::max_element(rows, {}, &Row::size);

  std::string csv;
  const auto add_line = [&](const auto& cell_of) {
    for (const Setting& column : widest) csv.append(csv_cell(cell_of(column.name))).push_back(',');
    csv.back() = '\n';
  };
  add_line([](const std::string& name) { return Value(name); });
  for (const Row& row : rows) {
    add_line([&](const std::string& name) {
      const auto cell = std::ranges::find(row, name, &Setting::name);
      return cell == row.end() ? Value{} : cell->value;
    });
  }
  return csv;
}

std::string render_best_line(const std::string& metric_name, const std::vector<Trial>& trials,
                             const search::Ranking& ranking) {
  Row row = success_row(metric_name, trials, ranking.standings.front());
  std::rotate(row.begin(), row.begin() + 1, row.end() - 1);  // job_id follows max_mem_usage
  if (metric_name != "time") row.push_back({"time", std::ranges::find(row, metric_name, &Setting::name)->value});
  row.push_back({"has_error", false});

  const auto text_of = [](const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> members;
  for (const Setting& cell : row) members.push_back(text_of(cell.name) + ": " + text_of(to_json(cell.value)));
  return fmt::format("{{{}}}", fmt::join(members, ", "));
}

}  // namespace partune::tuner
