#include "tuner/report/throughput.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "search/model/job.h"
#include "tuner/record/score_scale.h"
#include "tuner/spec/metric.h"

namespace partune::tuner {
namespace {

constexpr double kAgreement = 0.2;  // between a reading of the metric and the clock

// The winner's, at its own batch and size.
double measured_score(const Report& report) { return report.measured_score(*report.winner()); }

double tokens_per_step(const Report& report) {
  const auto batch = report.trial(report.winner()->typical_trial_id).global_batch_size;
  return std::max<double>(batch, 1) * std::max(report.run.model.seq_length, 1);
}

struct Reading {
  double steps_per_s;
  bool is_named;  // the metric's name says that it is to be read so
};

// The ways in which the score may be meant. An unknown length counts as one token.
std::vector<Reading> readings(const Report& report) {
  const search::Standing& winner = *report.winner();
  const MetricName name(report.run.metric_name);
  if (report.run.goal.direction == search::Direction::kMinimize) {
    const bool is_step = name.has({"step", "iter", "/it_", "batch"});
    return {{1000 / measured_score(report), is_step && name.has({"_ms_", "_ms/"})},
            {1 / measured_score(report), is_step && name.has({"_s_", "_s/", "_sec"})}};
  }
  const double batch = std::max<double>(report.trial(winner.typical_trial_id).global_batch_size, 1);
  const double tokens = tokens_per_step(report);
  const double gpus = winner.config.gpu_count();
  const bool is_rate = name.is_per_second();
  std::vector<Reading> all;
  for (const bool per_gpu : {false, true}) {
    const double score = measured_score(report) * (per_gpu ? gpus : 1);
    const bool fits = is_rate && per_gpu == name.is_per_gpu();
    all.push_back({score / tokens, fits && name.has({"token", "_tok/"})});
    all.push_back({score / batch, fits && name.has({"sample", "sequence"})});
  }
  all.push_back({measured_score(report), name.is_step_rate()});
  return all;
}

// By the metric's name, or else the reading that agrees with the time between its log lines.
std::optional<double> steps_per_s(const Report& report) {
  if (!(report.winner()->score > 0)) return std::nullopt;
  const auto& probed = report.trial(report.winner()->typical_trial_id).result->training.probed;
  if (probed && report.run.metric_name == kProbeMetric)
    return measured_score(report) / probed->samples_per_step;
  const std::vector<Reading> all = readings(report);
  const auto named = std::ranges::find(all, true, &Reading::is_named);
  if (named != all.end()) return named->steps_per_s;
  const auto step_s = report.trial(report.winner()->typical_trial_id).result->step_s;
  if (!step_s) return std::nullopt;
  const auto error = [&](const Reading& each) { return std::abs(each.steps_per_s * *step_s - 1); };
  const Reading closest = std::ranges::min(all, {}, error);
  return error(closest) < kAgreement ? std::optional(closest.steps_per_s) : std::nullopt;
}

// Forward and backward without recomputation, attention included.
std::optional<double> flops_per_token(const storage::Run& run) {
  const search::Job job(run.model, run.hardware);
  if (job.size_is_guessed || job.sequence_is_guessed || run.model.vocab_size <= 0 ||
      job.adapters_only) {
    return std::nullopt;
  }
  return job.model_flops();
}

}  // namespace

Throughput winners_throughput(const Report& report) {
  const search::Standing& winner = *report.winner();
  const storage::Run& run = report.run;
  Throughput figures;
  if (run.hardware.memory_mib > 0 && winner.peak_memory_mib) {
    figures.memory_headroom_mib = run.hardware.memory_mib - *winner.peak_memory_mib;
  }
  const std::optional<double> steps = steps_per_s(report);
  const MetricName name(run.metric_name);
  const bool counts_tokens = name.is_per_second() && name.has({"token", "_tok/"});
  const bool knows_tokens =
      run.model.seq_length > 0 && report.trial(winner.typical_trial_id).global_batch_size > 0;
  const auto& probed = report.trial(winner.typical_trial_id).result->training.probed;
  const double real_tokens = probed ? probed->tokens_per_step : 0;
  if (!steps || !(counts_tokens || knows_tokens || real_tokens > 0)) return figures;
  figures.tokens_per_s = *steps * (real_tokens > 0 ? real_tokens : tokens_per_step(report));

  const std::optional<double> flops = flops_per_token(run);
  if (!flops || !(run.hardware.peak_tflops > 0)) return figures;
  const double mfu = *figures.tokens_per_s * *flops /
                     (run.hardware.peak_tflops * 1e12 * winner.config.gpu_count());
  if (mfu <= 1) figures.mfu = mfu;  // more shows that model_cfg is not the model that ran
  return figures;
}

std::optional<StepTime> winners_step_time(const Report& report) {
  const ScoreScale scale(report.run, report.trials);
  const std::optional<double> steps = steps_per_s(report);
  if (steps && !scale.counts_micro_batches()) return StepTime{1 / *steps};
  const auto step_s = scale.comparable(report.trial(report.winner()->typical_trial_id)).step_s;
  return step_s > 0 ? std::optional(StepTime{*step_s, true}) : std::nullopt;
}

double winners_work_rate(const Report& report) {
  const search::Standing& winner = *report.winner();
  if (report.run.goal.direction == search::Direction::kMinimize) {
    return tokens_per_step(report) / measured_score(report);
  }
  const MetricName name(report.run.metric_name);
  if (name.is_step_rate()) {
    return measured_score(report) * tokens_per_step(report);
  }
  return measured_score(report) *
         (name.is_per_gpu() || name.has({"mfu"}) ? winner.config.gpu_count() : 1);
}

}  // namespace partune::tuner
