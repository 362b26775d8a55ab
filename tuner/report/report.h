// All that is said about one sweep, gathered once for every renderer.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/reader.h"
#include "tuner/report/effects.h"

namespace partune::tuner {

// The values of Report::state beside those of storage::Run::ending.
inline constexpr std::string_view kStillRunning = "running";
inline constexpr std::string_view kKilled = "killed";  // it never ended, and nothing runs it
inline constexpr std::string_view kUnfinished = "unfinished";  // a copy, made before it ended

// Of the candidates that were not run, those that a page lists for each rule.
inline constexpr std::int64_t kMostListedByRule = 1000;

struct Report {
  std::filesystem::path database;  // as the user named it
  storage::Run run;                // the latest
  std::vector<storage::Trial> trials;
  std::vector<storage::Trial> rehearsals;             // analyse() moves them here
  std::vector<search::RuledOut> pruned;               // as many as were asked for; see Detail
  std::map<std::string, std::int64_t> pruned_counts;  // of all that are on record, by rule
  std::map<std::string, std::int64_t> static_rule_counts;
  double search_s = 0;  // over all runs

  search::Ranking ranking;
  std::unordered_map<std::int64_t, int> places;  // of the trials behind the standings; 1 won
  std::vector<Effect> effects;
  std::set<std::string> unvaried_words;  // of the user's own settings, which every trial kept
  double gpu_hours = 0;
  std::vector<storage::Launch> best_launches;  // as the real job, by node
  std::optional<storage::Launch>
      baseline_launch;  // the same of the user's own settings, on the first node
  std::map<std::int64_t, storage::Launch> offer_launches;  // the same of offers, by trial
  std::string state;
  std::optional<std::string> holder;  // "process 123 on node7"; a finished one runs the winner
  double read_unix_s = 0;
  std::map<std::string, storage::Facts> file_settings;  // by path; only a JSON report fills it
  std::map<std::int64_t, std::vector<search::Sample>> samples;  // by trial; only HTML needs them

  // The ids of the trials to list: all of them, best first, unless select() has been applied.
  std::vector<std::int64_t> listed;
  std::string selection;       // what select() did, for people
  bool is_filtered = false;    // by --where
  bool lists_not_run = false;  // the user asked for the candidates that were not run
  bool is_reordered = false;   // the user asked for the order of `listed`

  bool has_finished() const { return state == storage::kRunFinished; }
  const search::Standing* winner() const;     // null if none succeeded and met the requirements
  const search::Standing* runner_up() const;  // null unless it could have won as well
  const search::Standing* own() const;        // the user's own settings; null without a score
  const search::Standing* closest() const;    // to the requirements; null unless all break them
  const search::Standing* standing(std::int64_t trial_id) const;  // null if it is not ranked
  const storage::Trial* baseline()
      const;  // the latest first run of the user's own settings, if any
  const storage::Trial& trial(std::int64_t id) const;
  double measured_score(const search::Standing& standing) const;  // its own may be scaled
  std::optional<int> place(std::int64_t trial_id) const;
  std::vector<std::string> dimension_names() const;  // of any trial

  // Like the configuration's summary, but without what never varied.
  std::vector<std::string> label_words(const search::Config& config) const;
  std::string label(const search::Config& config) const;
  std::string title() const;  // "sft.py in llama"

  // The value of its trials that comes nearest to breaking it; nothing if one never logged it.
  std::optional<double> figure(const search::Standing& standing,
                               const search::Requirement& requirement) const;

  // The result, which for a trial without one says that it is unfinished.
  static const search::Result& result_of(const storage::Trial& trial);

  bool is_running(const storage::Trial& trial) const;
  std::string_view outcome_name(const storage::Trial& trial) const;  // or kStillRunning
  double duration_s(const storage::Trial& trial) const;              // so far, while it runs

  std::filesystem::path log_dir(const storage::Trial& trial) const;  // absolute, or empty
  std::vector<std::string> best_command() const;  // on the first node; with references
  std::string user_command() const;               // the user's own line, with the winner's settings
  std::string reproduce_command() const;          // empty if no command is on record
};

// What to read beside the trials. Only the last grows with the candidates that were not run.
struct Detail {
  bool samples = false;
  std::int64_t pruned_by_rule = 0;
  bool all_pruned = false;
};

// Both throw storage::OpenError or InputError. The first takes the sweep to be stopped. The second
// finds out, and so is not for the process that runs it.
Report make_report(const storage::Reader& reader, const std::filesystem::path& database,
                   const Detail& detail = {});
Report read_report(const std::filesystem::path& database, const Detail& detail = {});

// Eight digits that tell one configuration from another, for `reproduce --expect`.
std::string fingerprint(const search::Config& config);

// Works out everything from `ranking` on that needs no database, from the fields before it.
void analyse(Report& report);

std::string render(const Report& report, std::string_view format);  // one of kReportFormats
std::string render_text(const Report& report);
std::string render_markdown(const Report& report);
std::string render_json(const Report& report);
std::string render_csv(const Report& report);
std::string render_html(const Report& report);

// The winner, its margin and how to run it again; the start of the text report.
std::string render_headline(const Report& report);

// STEM_best.json; the report must have a winner.
std::string render_best_json(const Report& report);

// Reads what render_json() wrote, but for commands and samples. Throws InputError.
Report read_json_report(const std::filesystem::path& path);

}  // namespace partune::tuner
