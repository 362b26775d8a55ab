// Keeps the two files that Paddle's tuner writes as it goes: its log and its history.
#pragma once

#include <memory>
#include <string>

#include "tuner/plan/plan.h"
#include "tuner/record/foreign_history.h"
#include "tuner/record/paddle_history.h"
#include "tuner/record/sweep_files.h"
#include "tuner/sweep/loop.h"
#include "tuner/sweep/sweep.h"

namespace spdlog {
class logger;
}

namespace partune::tuner {

// Both are made from the database, so a failure to write them warns and stops nothing.
class PaddleFiles : public SweepListener {
 public:
  PaddleFiles(const Sweep& sweep, const storage::Reader& store);  // which must outlive it

  void trial_started(const SweepState& state, const storage::Trial& trial) override;
  void trial_ended(const SweepState& state, const storage::Trial& trial) override;
  void pruned(std::span<const search::RuledOut> candidates) override;

  void search_ended(const SweepState& state);
  void launching_best(const SweepState& state);

 private:
  void write_history(const SweepState& state);
  bool append_to_history(const SweepState& state, const storage::Trial& trial);

  const Sweep& sweep_;
  SweepFiles files_;
  HistoryExtras extras_;
  OwnRows own_rows_{files_};
  std::shared_ptr<spdlog::logger> log_;
  std::string header_;     // of the history as last written in full
  double unsorted_s_ = 0;  // what the trials since then took
  bool has_warned_ = false;
};

}  // namespace partune::tuner
