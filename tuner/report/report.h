// All that is said about one sweep, gathered once for every renderer.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/reader.h"

namespace partune::tuner {

struct Report {
  std::filesystem::path database;  // as the user named it
  storage::Run run;                // the latest
  std::vector<storage::Trial> trials;
  std::vector<search::RuledOut> pruned;
  std::map<std::string, std::int64_t> static_rule_counts;
  search::Ranking ranking;
  std::vector<storage::Launch> best_launches;  // of the winner as the real job, by node
  double search_s = 0;                         // over all runs

  const search::Standing* winner() const;
  const storage::Trial& trial(std::int64_t id) const;
  std::filesystem::path log_dir(const storage::Trial& trial) const;  // absolute
  std::vector<std::string> best_command() const;                     // on the first node
};

// Throws storage::OpenError or InputError.
Report make_report(const storage::Reader& reader, const std::filesystem::path& database);

std::string render_text(const Report& report);
std::string render_json(const Report& report);

// The winner, its margin and how to run it again; the start of the text report.
std::string render_headline(const Report& report);

// STEM_best.json; the report must have a winner.
std::string render_best_json(const Report& report);

}  // namespace partune::tuner
