// Keeps the two files that Paddle's tuner writes as it goes: its log and its history.
#pragma once

#include <memory>
#include <string>

#include "tuner/report/paddle_history.h"
#include "tuner/spec/problem.h"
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
  // The spec must outlive it.
  PaddleFiles(SweepFiles files, const Spec& spec, const Plan& plan);

  void trial_started(const SweepState& state, const storage::Trial& trial) override;
  void trial_ended(const SweepState& state, const storage::Trial& trial) override;
  void pruned(std::span<const search::RuledOut> candidates) override;

  void search_ended(const SweepState& state);
  void launching_best(const SweepState& state);

 private:
  void write_history(const SweepState& state);

  SweepFiles files_;
  const Spec& spec_;
  HistoryExtras extras_;
  OwnRows own_rows_{files_};
  std::shared_ptr<spdlog::logger> log_;
  bool has_warned_ = false;
};

}  // namespace partune::tuner
