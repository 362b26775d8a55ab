#include "tuner/record/foreign_history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <unordered_map>

#include "tuner/plan/sweep_kind.h"
#include "tuner/record/history_file.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using search::Config;
using storage::Trial;

// As Paddle matches rows, whose cells have no types: missing, null, 0 and false are all alike.
std::string loose_identity(const Config& config) {
  Config loose;
  for (const search::Dimension& row : search::dimensions()) loose.set(row.dim, config[row.dim]);
  for (const search::Setting& extra : config.extras()) {
    const std::string text = to_lower(trim(search::to_text(extra.value)));
    const std::optional<double> number = parse_number(text);
    if (text.empty() || text == "none" || text == "false" || number == 0) continue;
    loose.set(extra.name, number ? search::Value(*number) : search::Value(text));
  }
  return loose.identity();
}

// The score is left out, because a row's changes as repeats are pooled.
std::string mark_of(const Config& config, double duration_s) {
  return checksum(fmt::format("{}{}", loose_identity(config), std::llround(duration_s * 100)));
}

// A cell cannot carry every custom value back unchanged: "1,000" and "007" return as numbers. So a
// row is also known by its job id, layout and time.
std::string mark_by_id(const Trial& trial, double duration_s) {
  Config layout;
  // Recompute is left out, since the probe may correct it afterwards.
  for (const search::Dim dim :
       {search::Dim::kMp, search::Dim::kPp, search::Dim::kSharding, search::Dim::kMicroBatch})
    layout.set(dim, trial.config[dim]);
  return mark_of(layout.set("job_id", trial.id), duration_s);
}

std::string key_of(const Trial& trial) {
  const std::string mark = mark_of(trial.config, trial.result->duration_s);
  return trial.is_imported() ? fmt::format("{} {}", mark, trial.result->score.value_or(0)) : mark;
}

struct UnknownRows {
  std::vector<Trial> foreign;
  std::size_t own_count = 0;
};

UnknownRows unknown_rows(const fs::path& path, const std::string& metric_name,
                         const std::vector<Trial>& trials, const OwnRows* own_rows) {
  std::unordered_set<std::string> known;
  for (const Trial& trial : trials) {
    if (!trial.result) continue;
    known.insert(key_of(trial));
    if (!trial.is_imported()) known.insert(mark_by_id(trial, trial.result->duration_s));
  }
  const HistoryFile file(path);
  UnknownRows rows;
  for (const std::size_t row : file.trial_rows()) {
    // Our own rows may be of another metric, so they are recognised before the score is read.
    const Trial unscored = file.unscored_trial(row);
    const double duration_s = file.duration_s(row);
    if (known.contains(mark_of(unscored.config, duration_s)) ||
        known.contains(mark_by_id(unscored, duration_s)))
      continue;
    const bool is_own = own_rows != nullptr && own_rows->contains(unscored, duration_s);
    if (is_own && !file.table().find_column(metric_name)) {
      ++rows.own_count;
    } else if (Trial trial = file.trial(row, metric_name); !known.contains(key_of(trial))) {
      if (is_own) {
        ++rows.own_count;
      } else {
        rows.foreign.push_back(std::move(trial));
      }
    }
  }
  return rows;
}

// Gives each row that describes a candidate that candidate's own spelling.
void adopt(const search::Problem& problem, std::vector<Trial>& rows) {
  std::unordered_map<std::string, const Config*> candidates;
  for (const auto* list : {&problem.candidates, &problem.long_shots}) {
    for (const Config& each : *list) candidates.emplace(loose_identity(each), &each);
  }
  for (Trial& row : rows) {
    const auto found = candidates.find(loose_identity(row.config));
    if (found != candidates.end()) row.config = *found->second;
    if (row.global_batch_size == 0) row.global_batch_size = problem.model.global_batch_size;
  }
}

// Under Paddle's name for it, or a numbered one if that holds something else.
fs::path keep_copy(const fs::path& file, bool is_own = true) {
  const std::string content = read_file(file);
  const std::string name = file.filename();
  const std::string stem =
      file.parent_path() / name.substr(0, is_own ? name.rfind('.') : name.find('.', 1));
  const std::string extension = file.extension();
  fs::path copy = stem + "_copy" + extension;
  for (int count = 2; fs::exists(copy) && read_file(copy) != content; ++count) {
    copy = fmt::format("{}_copy_{}{}", stem, count, extension);
  }
  write_file_atomically(copy, content, mode_of(file));
  return copy;
}

}  // namespace

OwnRows::OwnRows(const SweepFiles& files) : path_(files.history_marks()) {
  std::ifstream stream(path_);
  for (std::string mark; stream >> mark;) marks_.insert(mark);
}

bool OwnRows::contains(const Trial& row, double duration_s) const {
  return marks_.contains(mark_of(row.config, duration_s)) ||
         marks_.contains(mark_by_id(row, duration_s));
}

void OwnRows::add(std::span<const Trial> trials) {
  std::ofstream stream(path_, std::ios::app);
  for (const Trial& trial : trials) {
    if (!trial.result || trial.is_imported() || !added_ids_.insert(trial.id).second) continue;
    const double duration_s = trial.result->duration_s;
    for (const std::string& mark :
         {mark_of(trial.config, duration_s), mark_by_id(trial, duration_s)}) {
      if (marks_.insert(mark).second) stream << mark << '\n';
    }
  }
  if (!stream.flush()) throw std::runtime_error("cannot write " + path_.string());
}

ForeignHistory::ForeignHistory(const Spec& spec, const SweepFiles& files,
                               const search::Problem& problem, std::vector<Trial>& trials)
    : own_history_(files.history_csv()), best_json_(files.best_json()) {
  const auto take_in = [&](const fs::path& path, const OwnRows* own_rows) {
    auto [rows, own_count] = unknown_rows(path, spec.metric.name, trials, own_rows);
    lost_count_ += own_count;
    if (rows.empty()) return;
    adopt(problem, rows);
    merge_by_job_id(std::move(rows), trials);
    sources_.push_back(path);
  };
  if (spec.resume_csv && !kind_of(spec).is_preliminary() &&
      fs::weakly_canonical(fs::absolute(*spec.resume_csv)) != fs::weakly_canonical(own_history_)) {
    if (fs::exists(*spec.resume_csv)) {
      take_in(*spec.resume_csv, nullptr);
    } else {
      warn(fmt::format("resume_csv_file_path: there is no file {}, so nothing is taken from it",
                       spec.resume_csv->string()));
    }
  }
  if (!fs::is_regular_file(own_history_) || trim(read_file(own_history_)).empty()) return;
  try {
    const OwnRows own_rows(files);
    take_in(own_history_, &own_rows);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}\nA sweep resumes from the history file that it finds. Correct that file or "
                    "move it away",
                    error.what()));
  }
}

std::vector<std::string> ForeignHistory::record(storage::Writer& store, const storage::Run& run,
                                                const std::vector<Trial>& trials) const {
  std::vector<std::string> lines;
  if (lost_count_ > 0) {
    lines.push_back(fmt::format(
        "The history file lists {} that the database does not have. They are not used, and a copy "
        "of the file is {}",
        count_of(lost_count_, "earlier trial"), keep_copy(own_history_).string()));
    if (fs::is_regular_file(best_json_)) keep_copy(best_json_);
  }
  for (const fs::path& source : sources_) {
    std::vector<Trial> rows;
    for (const Trial& trial : trials) {
      if (trial.run_id != 0 || trial.origin.file != source) continue;
      rows.emplace_back(trial).run_id = run.id;
    }
    std::string line = fmt::format("Took in {} rows of {}", rows.size(), source.string());
    if (const auto strays = std::ranges::count(rows, true, &Trial::out_of_space)) {
      line += fmt::format(", {} of them not candidates of this sweep", strays);
    }
    try {
      line += "; a copy of it is " + keep_copy(source, source == own_history_).string();
    } catch (const std::runtime_error& error) {
      if (source == own_history_) throw;  // which is about to be overwritten
      warn(error.what());
    }
    store.import_trials(rows);
    lines.push_back(std::move(line));
  }
  return lines;
}

void refuse_emptied_database(const SweepFiles& files) {
  std::error_code missing;
  if (fs::file_size(files.database(), missing) != 0 || !fs::exists(files.history_marks()) ||
      !fs::is_regular_file(files.history_csv()) ||
      std::ranges::count(read_file(files.history_csv()), '\n') < 2) {
    return;
  }
  throw InputError(fmt::format(
      "{0} is empty, although {1} lists trials of this sweep. Restore the database from a copy, or "
      "rebuild it from the history with `partune import {1} -o {0}`, or pass --fresh to archive "
      "the history and start again",
      shell_quote(files.database().string()), shell_quote(files.history_csv().string())));
}

}  // namespace partune::tuner
