#include "tuner/sweep/consequences.h"

#include <fmt/core.h>

#include "tuner/sweep/common_failure.h"

namespace partune::tuner {
namespace {

constexpr int kMaxInterruptionsInARow = 3;

Consequences halt(std::string reason) {
  return {true, storage::kRunInterrupted, std::move(reason)};
}
Consequences give_up(std::string reason) { return {true, storage::kRunFailed, std::move(reason)}; }

Consequences apart_from_hosts(const storage::Trial& trial, const Scoreboard& board,
                              const Findings& findings, bool may_give_up) {
  const search::Cause& cause = trial.result->cause;
  if (cause == search::Cause::kDiskFull) {
    return halt(fmt::format("trial {} filled a disk, so free some space:\n  {}", trial.id,
                            trial.evidence.line));
  }
  if (trial.result->score && findings.unechoed)
    return give_up(fmt::format("in trial {}, {}", trial.id, *findings.unechoed));
  const bool runs_again = deserves_retry(trial, board.trials()) || findings.deserves_longer_try;
  if (may_give_up && !runs_again && !board.leader()) {
    if (auto reason = reason_not_to_go_on(trial, board.trials(), board.run,
                                          findings.metric_names_seen, findings.edits))
      return give_up(std::move(*reason));
  }
  if (cause == search::Cause::kSettingMismatch) {
    return give_up(
        fmt::format("trial {} did not run the settings that it was given:\n  {}\nRemove "
                    "whatever overrides them in the script, or correct run_cmd if you wrote one",
                    trial.id, trial.evidence.line));
  }
  if (interruptions_in_a_row(trial, board.trials()) >= kMaxInterruptionsInARow) {
    return halt(fmt::format("{} was interrupted {} times in a row ({})", trial.config.summary(),
                            kMaxInterruptionsInARow, cause.name()));
  }
  return {.is_set_aside = runs_again};
}

}  // namespace

Consequences consequences_of(const storage::Trial& trial, const Scoreboard& board,
                             const Findings& findings, bool may_give_up) {
  Consequences usual = apart_from_hosts(trial, board, findings, may_give_up);
  if (!findings.faulty_host) return usual;
  // The streak names the trials that the host has spoilt, and this need not be one of them.
  return {usual.is_set_aside, storage::kRunInterrupted,
          fmt::format("{} trials in a row failed first on {}, the last with:\n  {}\nRepair or "
                      "replace that host",
                      findings.faulty_host->trial_ids.size(), findings.faulty_host->host,
                      trial.evidence.line)};
}

}  // namespace partune::tuner
