#include "tuner/trial/judge.h"

#include <fmt/core.h>

#include <utility>

namespace partune::tuner {
namespace {

using search::Outcome;

constexpr std::size_t kFewestSamples = 5;

struct Finding {
  Outcome outcome = Outcome::kOk;
  std::string cause;
  std::string evidence;
  std::optional<int> rank;
};

// Whether a failure that training did not outlive makes the trial a failed one.
bool counts(const TrialState& trial, const RankState& rank, const Failure& failure) {
  if (has_failed(rank)) return true;
  const bool went_wrong = trial.find_rank(has_failed) || trial.stop_reason() == StopReason::kHang;
  if (failure.after_stop) return went_wrong;
  const bool grave = failure.weight >= Weight::kHostMemory;
  const bool plain = failure.raised || failure.weight == Weight::kTimeout;
  if (went_wrong || trial.pace().steps == 0) return grave || (plain && !rank.complete_s);
  if (trial.complete_s()) return grave && failure.raised && failure.elapsed_s >= trial.complete_s();
  // A wrapper script may swallow the exit code, but libraries also complain during a clean exit.
  if (rank.exit_code) {
    return failure.raised && (grave || failure.top_level || failure.outcome == Outcome::kNan ||
                              failure.outcome == Outcome::kInvalidConfig);
  }
  return grave || plain;
}

// The weightiest failure, and the earliest of those: the others follow from it.
std::optional<Finding> root_cause(const TrialState& trial) {
  std::optional<Finding> root;
  std::pair<Weight, double> root_order;
  for (const auto& [number, rank] : trial.ranks()) {
    const Failure* failure = trial.open_failure(rank);
    if (!failure || !counts(trial, rank, *failure)) continue;
    // What came after our signal explains only a failure that explains nothing itself.
    const Weight weight = failure->after_stop ? Weight::kCrash : failure->weight;
    const std::pair order(weight, -failure->elapsed_s);
    if (root && order <= root_order) continue;
    root = {failure->outcome, failure->cause, failure->evidence, number};
    root_order = order;
  }
  return root;
}

// One overflow is normal with loss scaling, and the last step may happen to be one.
std::optional<Finding> divergence(const TrialState& trial) {
  const auto stays = [](const NanStreak& streak, std::int64_t length) {
    return streak.length >= (streak.ever_finite ? length : length - 1);
  };
  for (const auto& [number, rank] : trial.ranks()) {
    if (stays(rank.loss, 2)) return Finding{Outcome::kNan, "nan_loss", rank.loss.evidence, number};
    if (stays(rank.gradient, 3)) {
      return Finding{Outcome::kNan, "nan_grad", rank.gradient.evidence, number};
    }
  }
  return std::nullopt;
}

Finding hang(const Pace& pace) {
  if (pace.steps == 0) return {Outcome::kHang, "startup", "no step by the deadline for start-up"};
  return {Outcome::kHang, "stalled",
          fmt::format("no step after {:.1f} s; until then they came every {:.2g} s", pace.last_s,
                      pace.usual_gap_s())};
}

Finding decide(const TrialState& trial) {
  const auto* mismatch = trial.find_rank([](const auto& rank) { return !rank.mismatch.empty(); });
  if (mismatch) {
    return {Outcome::kInvalidConfig, "setting_mismatch", mismatch->mismatch, mismatch->rank};
  }
  const std::optional<Finding> root = root_cause(trial);
  // The signal that interrupts us may reach the workers first.
  const bool cut_short = trial.stop_reason() == StopReason::kInterrupted ||
                         (trial.interrupted() && root && root->cause == "terminated");
  if (cut_short && !(root && root->outcome == Outcome::kOom)) return {Outcome::kInterrupted};
  const std::optional<Finding> diverged = divergence(trial);
  if (root && !(diverged && root->cause == "exit_code")) return *root;
  if (diverged) return *diverged;
  if (trial.stop_reason() == StopReason::kHang) return hang(trial.pace());
  if (trial.stop_reason() == StopReason::kWorkerFailed) {
    return {Outcome::kError, "unknown", "a worker failed, and no log says why"};
  }
  if (!trial.samples().empty()) return {};
  return {Outcome::kNoMetric, trial.stop_reason() == StopReason::kTimeLimit ? "time_limit" : ""};
}

std::optional<int> first_failed_exit(const TrialState& trial) {
  const RankState* first = nullptr;
  for (const auto& [number, rank] : trial.ranks()) {
    if (has_failed(rank) && (!first || rank.exit_s < first->exit_s)) first = &rank;
  }
  return first ? first->exit_code : std::nullopt;
}

void add_samples(const TrialState& trial, Verdict& verdict) {
  const Score* score = trial.score();
  for (const Reading& reading : trial.samples().steps()) {
    const bool counted =
        reading.source == Source::kPlainLine || reading.source == Source::kClosingLine;
    verdict.samples.push_back({.step = counted ? std::nullopt : std::optional(reading.step),
                               .rank = reading.rank,
                               .value = reading.value,
                               .elapsed_s = reading.elapsed_s,
                               .steady = score->steady[verdict.samples.size()]});
  }
  if (trial.samples().dropped_some()) verdict.flags.emplace_back("samples_dropped");
  if (score) verdict.result.step_s = score->step_s;
  if (!verdict.samples.empty()) verdict.result.startup_s = verdict.samples.front().elapsed_s;
}

void add_score(const TrialState& trial, Verdict& verdict) {
  if (const Score* score = trial.score()) {
    verdict.result.score = score->value;
    verdict.result.score_error = score->error;
  } else {
    verdict.result.score = trial.samples().closing_average()->value;
    verdict.flags.emplace_back("closing_average");
  }
  if (verdict.samples.size() < kFewestSamples) verdict.flags.emplace_back("few_samples");
}

void add_memory(const TrialState& trial, const TrialPolicy& policy,
                const launcher::DeviceUsage& devices, Verdict& verdict) {
  MemoryPeaks logs;
  bool from_other_ranks = false;
  for (const auto& [number, rank] : trial.ranks()) {
    logs.reserved_mib = std::max(logs.reserved_mib, rank.memory.reserved_mib);
    logs.allocated_mib = std::max(logs.allocated_mib, rank.memory.allocated_mib);
    from_other_ranks |= number != 0 && (rank.memory.reserved_mib || rank.memory.allocated_mib);
  }
  verdict.log_memory_mib = logs.reserved_mib ? logs.reserved_mib : logs.allocated_mib;
  verdict.device_memory_mib = devices.peak_memory_mib;
  search::Result& result = verdict.result;
  result.peak_memory_mib = std::max(verdict.log_memory_mib, verdict.device_memory_mib);
  result.memory_growing = trial.memory_growing();
  if (verdict.device_memory_mib > verdict.log_memory_mib) {
    verdict.memory_kind = "device";
  } else if (verdict.log_memory_mib) {
    verdict.memory_kind = logs.reserved_mib ? "reserved" : policy.on_cpu ? "resident" : "allocated";
    result.memory_of_first_stage =
        !verdict.device_memory_mib && !from_other_ranks && trial.ranks().size() > 1;
  }
}

const char* flag_of(std::optional<StopReason> reason) {
  if (reason == StopReason::kTimeLimit) return "time_limit";
  if (reason == StopReason::kScoreTight) return "score_tight";
  if (reason == StopReason::kCannotWin) return "cannot_win";
  if (reason == StopReason::kLingering) return "lingering";
  return nullptr;
}

}  // namespace

Verdict judge(const TrialState& trial, const TrialPolicy& policy, double elapsed_s,
              const launcher::DeviceUsage& devices) {
  const Finding finding = decide(trial);
  Verdict verdict{
      .result = {.outcome = finding.outcome, .cause = finding.cause, .duration_s = elapsed_s},
      .rank = finding.rank,
      .evidence = finding.evidence,
      .exit_code = first_failed_exit(trial)};
  add_samples(trial, verdict);
  if (finding.outcome == Outcome::kOk) add_score(trial, verdict);
  add_memory(trial, policy, devices, verdict);
  verdict.result.device_oom = finding.outcome == Outcome::kOom && !devices.disturbed &&
                              (finding.cause == "gpu_oom" || policy.on_cpu);
  if (devices.disturbed) verdict.flags.emplace_back("disturbed");
  if (const char* flag = flag_of(trial.stop_reason())) verdict.flags.emplace_back(flag);
  return verdict;
}

}  // namespace partune::tuner
