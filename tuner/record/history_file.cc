#include "tuner/record/history_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <unordered_set>

#include "tuner/record/paddle_history.h"
#include "tuner/text/csv.h"
#include "tuner/text/csv_cells.h"
#include "tuner/text/display.h"
#include "tuner/text/encoding.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Cause;
using search::Outcome;
using storage::Trial;

constexpr std::int64_t kLargestJobId = 1'000'000'000;

// Neither a dimension nor the metric.
constexpr std::string_view kBookkeeping[] = {
    "job_id",    "acc_steps",           "global_batch_size",     "exec_time",
    "num_gpus",  "max_mem_usage",       "max_peak_memory",       "error_info",
    "nodes",     "estimated_dp_degree", "additional_metric_key", "estimated_memory_usage",
    "has_error", "log_dir_name"};

std::vector<std::string_view> dimension_keys() {
  std::vector<std::string_view> keys;
  for (const search::Dimension& row : search::dimensions()) keys.push_back(row.key);
  return keys;
}

// A sweep without a layout has none of the dimensions.
std::vector<std::string_view> header_keys() {
  std::vector<std::string_view> keys = dimension_keys();
  keys.emplace_back("exec_time");
  return keys;
}

// The named columns that are neither a known dimension nor bookkeeping.
std::vector<std::size_t> other_columns(const CsvTable& table) {
  std::vector<std::string_view> known = dimension_keys();
  known.insert(known.end(), std::begin(kBookkeeping), std::end(kBookkeeping));
  std::vector<std::size_t> others;
  for (std::size_t column = 0; column < table.header().size(); ++column) {
    const auto is_here = [&](std::string_view name) { return table.find_column(name) == column; };
    const std::string& name = table.header()[column];
    if (!name.empty() && !name.starts_with("Unnamed: ") && std::ranges::none_of(known, is_here)) {
      others.push_back(column);
    }
  }
  return others;
}

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  std::istringstream stream(read_text_file(path, kMostCsvMib));
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(std::move(line));
  }
  return lines;
}

// "['text']", as Python prints a list of one.
std::string without_list_marks(std::string_view text) {
  if (text.size() >= 4 && text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(2, text.size() - 4);
  }
  return std::string(text);
}

}  // namespace

HistoryFile::HistoryFile(const std::filesystem::path& path)
    : file_name_(path.string()),
      table_(CsvTable::read(path, header_keys())),
      lines_(read_lines(path)),
      plain_header_(plain_header()),
      extra_columns_(other_columns(table_)) {
  // Paddle writes the dimensions first, and these columns after them.
  std::size_t end = table_.header().size();
  for (const char* name : {"acc_steps", "global_batch_size", "exec_time"}) {
    end = std::min(end, table_.find_column(name).value_or(end));
  }
  const std::optional<std::string> metric = evident_metric();
  std::erase_if(extra_columns_, [&](std::size_t column) {
    const std::string& name = table_.header()[column];
    const bool is_dimension =
        name == "sharding_overlap" || (column < end && end < table_.header().size());
    return !is_dimension || name == metric;
  });
}

std::vector<std::size_t> HistoryFile::trial_rows() const {
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < table_.row_count(); ++row) {
    const std::string_view job_id = text(row, "job_id");
    const bool is_labelled =
        !is_missing_cell(job_id) && job_id.find_first_of("0123456789") == std::string_view::npos;
    // A job without a layout has only dimensions of its own.
    const bool has_settings = table_.config(row) != search::Config{} ||
                              (!is_missing_cell(job_id) && !table_.find_column("dp_degree") &&
                               (!extra_columns_.empty() || table_.find_column("exec_time")));
    if (!is_labelled && has_settings) {
      rows.push_back(row);
    } else {
      warn(fmt::format("{}, line {}: the row describes no trial, and is left out", file_name_,
                       table_.line(row)));
    }
  }
  return rows;
}

std::optional<std::string> HistoryFile::evident_metric() const {
  const std::vector<std::size_t> others = other_columns(table_);
  if (others.size() == 1) return table_.header()[others.front()];
  const std::optional<std::size_t> before = table_.find_column("exec_time");
  if (!before || std::ranges::count(others, *before + 1) == 0) return std::nullopt;
  return table_.header()[*before + 1];
}

std::string HistoryFile::plain_header() const {
  const std::vector<std::string>& names = table_.header();
  const std::string header = join(names, ",");
  const auto is_plain = [](const std::string& name) {
    return !name.empty() && !looks_like_formula(name) && name == printable(name);
  };
  const bool is_ours = table_.find_column("job_id") && std::ranges::all_of(names, is_plain) &&
                       std::ranges::count(lines_, header) > 0;
  return is_ours ? header : "";
}

storage::Origin HistoryFile::origin(std::size_t row) const {
  const std::size_t index = table_.line(row) - 1;
  if (plain_header_.empty() || index >= lines_.size()) return {file_name_};
  const std::string& line = lines_[index];
  bool is_plain = std::ranges::count(line, '"') % 2 == 0 && line == printable(line);
  for (std::size_t column = 0; column < table_.header().size(); ++column) {
    const std::string_view cell = table_.text(row, column);
    is_plain = is_plain && (!looks_like_formula(cell) || parse_number(cell)) &&
               evident_decimal_mark(cell) != ',';
  }
  return is_plain ? storage::Origin{file_name_, plain_header_, line} : storage::Origin{file_name_};
}

std::optional<double> HistoryFile::number(std::size_t row, std::string_view column_name) const {
  const std::optional<std::size_t> column = table_.find_column(column_name);
  return column ? table_.number(row, *column) : std::nullopt;
}

std::string_view HistoryFile::text(std::size_t row, std::string_view column_name) const {
  const std::optional<std::size_t> column = table_.find_column(column_name);
  return column ? table_.text(row, *column) : std::string_view();
}

double HistoryFile::duration_s(std::size_t row) const {
  return std::max(0.0, number(row, "exec_time").value_or(0));
}

Trial HistoryFile::unscored_trial(std::size_t row) const {
  Trial trial{.config = table_.config(row), .reason = "a row of " + file_name_};
  double gpus = 1;
  for (const search::Dim dim : {search::Dim::kDp, search::Dim::kMp, search::Dim::kPp,
                                search::Dim::kSharding, search::Dim::kCp}) {
    gpus *= trial.config[dim];
    if (gpus > std::numeric_limits<int>::max()) {
      table_.expected(row, table_.column(search::dimension(dim).key), "a possible degree");
    }
  }
  for (const std::size_t column : extra_columns_) {
    // Python prints no number as "3.10" or "007", so in a file of its own these were text.
    search::Value value = table_.value(row, column);
    const std::string cell(table_.text(row, column));
    const bool is_number =
        std::holds_alternative<double>(value) || std::holds_alternative<std::int64_t>(value);
    if (is_number && !plain_header_.empty() && cell != search::to_text(value) &&
        cell != search::to_text(value) + ".0")
      value = cell;
    trial.config.set(table_.header()[column], value);
  }
  if (const auto column = table_.find_column("job_id")) {
    const search::Value cell = table_.value(row, *column);
    const auto* id = std::get_if<std::int64_t>(&cell);
    trial.id = id != nullptr && *id > 0 && *id <= kLargestJobId ? *id : 0;
  }
  if (const auto column = table_.find_column("global_batch_size")) {
    trial.global_batch_size = table_.integer(row, *column).value_or(0);
  }
  trial.origin = origin(row);
  return trial;
}

Trial HistoryFile::trial(std::size_t row, const std::string& metric_name) const {
  Trial trial = unscored_trial(row);
  search::Result& result = trial.result.emplace(search::Result{.duration_s = duration_s(row)});
  std::optional<double> score = table_.number(row, table_.column(metric_name));
  trial.evidence.line = without_list_marks(text(row, "error_info"));
  if (trial.evidence.line.starts_with(kBarredMark)) score.reset();
  if (to_lower(text(row, "max_mem_usage")) == "oom" ||
      (!score && trial.evidence.line == "Out of memory")) {
    result.outcome = Outcome::kOom;
    result.cause = Cause::kGpuOom;
    result.device_oom = true;
    return trial;
  }
  if (const auto memory_mib = number(row, "max_mem_usage"); memory_mib > 0) {
    result.peak_memory_mib = trial.evidence.device_memory_mib = memory_mib;
    trial.evidence.memory_kind = "device";
  }
  result.score = score;
  result.outcome = score ? Outcome::kOk : Outcome::kError;
  if (!score) result.cause = Cause::kImported;
  return trial;
}

void merge_by_job_id(std::vector<Trial> rows, std::vector<Trial>& trials) {
  std::unordered_set<std::int64_t> taken{0};
  for (const Trial& trial : trials) taken.insert(trial.id);
  for (Trial& row : rows) {
    if (!taken.insert(row.id).second) row.id = 0;
  }
  std::int64_t last_id = std::ranges::max(taken);
  for (Trial& row : rows) {
    if (row.id == 0) row.id = ++last_id;
    trials.push_back(std::move(row));
  }
  std::ranges::sort(trials, {}, &Trial::id);
}

}  // namespace partune::tuner
