// Keeps the two files that Paddle's tuner writes as it goes: its log and its history.
#pragma once

#include <memory>
#include <string>

#include "tuner/sweep/foreign_history.h"
#include "tuner/sweep/sweep.h"
#include "tuner/sweep/sweep_files.h"

namespace spdlog {
class logger;
}

namespace partune::tuner {

// Both are made from the database, so a failure to write them warns and stops nothing.
class PaddleFiles : public SweepListener {
 public:
  PaddleFiles(SweepFiles files, std::int64_t candidate_count, std::int64_t ruled_out_count);

  void trial_started(const SweepState& state, const storage::Trial& trial) override;
  void trial_ended(const SweepState& state, const storage::Trial& trial) override;
  void pruned(std::span<const search::RuledOut> candidates) override;

  void search_ended(const SweepState& state);
  void launching_best(const SweepState& state);

 private:
  void write_history(const SweepState& state);

  SweepFiles files_;
  OwnRows own_rows_{files_};
  std::shared_ptr<spdlog::logger> log_;
  bool has_warned_ = false;
};

}  // namespace partune::tuner
