// A running sweep's trials, their history and the one in front. Until a candidate is repeated,
// keeping it current costs the same however many trials there are.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/records.h"

namespace partune::tuner {

class Scoreboard {
 public:
  Scoreboard(storage::Run current_run, std::vector<storage::Trial> trials);

  const std::vector<storage::Trial>& trials() const { return trials_; }  // of every run, by id
  const search::History& history() const { return history_; }            // see ScoreScale
  const std::optional<search::Standing>& leader() const { return leader_; }
  search::Ranking ranking() const;              // of all, which takes time
  int gpu_count() const { return gpu_count_; }  // the most that the sweep has or has taken

  const storage::Trial& add(storage::Trial started);
  void finish(storage::Trial ended);
  void set_aside(const std::vector<std::int64_t>& trial_ids);

  storage::Run run;

 private:
  void count_gpus_of(const storage::Trial& trial);
  storage::Trial& find(std::int64_t id);
  search::History::iterator observation(std::int64_t id);
  void choose_leader(const search::History& among);
  void rebuild();

  std::vector<storage::Trial> trials_;
  search::History history_;
  std::optional<search::Standing> leader_;
  std::unordered_set<std::string> tried_;  // identities that have a result
  bool has_repeats_ = false;
  int gpu_count_;
};

}  // namespace partune::tuner
