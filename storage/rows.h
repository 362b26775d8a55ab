// Which field goes in which column. Reading and writing share these lists, so they cannot drift.
#pragma once

#include <array>
#include <utility>

#include "storage/records.h"

namespace partune::storage {

void each_column(Run& run, const auto& visit) {
  visit("id", run.id);
  visit("started_unix_s", run.started_unix_s);
  visit("name", run.name);
  visit("tuner_file", run.tuner_file);
  visit("spec_json", run.spec_json);
  visit("metric_name", run.metric_name);
  visit("direction", run.goal.direction);
  visit("memory_limit_mib", run.goal.memory_limit_mib);
  visit("device_memory_mib", run.goal.device_memory_mib);
  visit("planned_steps", run.goal.planned_steps);
  visit("planned_seconds", run.goal.planned_seconds);
  visit("checks_loss", run.goal.checks_loss);
  visit("algorithm", run.algorithm);
  visit("model", run.model);
  visit("hardware", run.hardware);
  visit("script", run.script);
  visit("python", run.python);
  visit("working_dir", run.working_dir);
  visit("simulated_nodes", run.simulated_nodes);
  visit("candidate_count", run.candidate_count);
  visit("search_s", run.search_s);
  visit("trials_left", run.trials_left);
  visit("ending", run.ending);
  visit("ending_reason", run.ending_reason);
}

inline constexpr std::array<std::pair<const char*, Facts Run::*>, 8> kFactKinds{{
    {"defining", &Run::defining},
    {"version", &Run::versions},
    {"environment", &Run::environment},
    {"launcher", &Run::launcher},
    {"argument_file", &Run::argument_files},
    {"settings_file", &Run::settings_files},
    {"code", &Run::code},
    {"note", &Run::notes},
}};

void each_column(Trial& trial, const auto& visit) {
  visit("id", trial.id);
  visit("run_id", trial.run_id);
  visit("config", trial.config);
  visit("purpose", trial.purpose);
  visit("retry_of", trial.retry_of);
  visit("reason", trial.reason);
  visit("predicted_score", trial.prediction.score);
  visit("predicted_memory_mib", trial.prediction.memory_mib);
  visit("predicted_fit_probability", trial.prediction.fit_probability);
  visit("global_batch_size", trial.global_batch_size);
  visit("log_dir", trial.log_dir);
  visit("hosts", trial.hosts);
  visit("devices", trial.devices);
  visit("started_unix_s", trial.started_unix_s);
  visit("imported_from", trial.origin.file);
  visit("imported_header", trial.origin.header);
  visit("imported_line", trial.origin.line);
  visit("set_aside", trial.set_aside);
  visit("out_of_space", trial.out_of_space);
}

void each_column(search::Result& result, const auto& visit) {
  visit("outcome", result.outcome);
  visit("cause", result.cause);
  visit("score", result.score);
  visit("score_error", result.score_error);
  visit("peak_memory_mib", result.peak_memory_mib);
  visit("memory_of_first_stage", result.memory_of_first_stage);
  visit("memory_growing", result.memory_growing);
  visit("device_oom", result.device_oom);
  visit("step_s", result.step_s);
  visit("startup_s", result.startup_s);
  visit("duration_s", result.duration_s);
  visit("steps", result.steps);
  visit("warm_up_steps", result.warm_up_steps);
  visit("warm_up_depth", result.warm_up_depth);
  visit("stall_period", result.stall_period);
  visit("cut_short", result.cut_short);
  visit("had_neighbours", result.had_neighbours);
  visit("other_cores", result.host_load.other_cores);
  visit("delay_share", result.host_load.delay_share);
  visit("total_steps", result.total_steps);
  visit("counts_micro_batches", result.counts_micro_batches);
  visit("memory_growth_mib_per_step", result.memory_growth_mib_per_step);
  visit("training", result.training);
}

void each_column(Evidence& evidence, const auto& visit) {
  visit("rank", evidence.rank);
  visit("evidence", evidence.line);
  visit("exit_code", evidence.exit_code);
  visit("memory_kind", evidence.memory_kind);
  visit("log_memory_mib", evidence.log_memory_mib);
  visit("device_memory_mib", evidence.device_memory_mib);
  visit("unlisted_memory_mib", evidence.unlisted_memory_mib);
  visit("device_load", evidence.device_load);
  visit("throttling", evidence.throttling);
  visit("flags", evidence.flags);
}

void each_column(search::Sample& sample, const auto& visit) {
  visit("step", sample.step);
  visit("rank", sample.rank);
  visit("value", sample.value);
  visit("elapsed_s", sample.elapsed_s);
  visit("steady", sample.steady);
}

void each_column(search::RuledOut& pruned, const auto& visit) {
  visit("config", pruned.config);
  visit("rule", pruned.rule);
  visit("reason", pruned.reason);
}

void each_column(Launch& launch, const auto& visit) {
  visit("is_final", launch.is_final);
  visit("node", launch.node);
  visit("output_dir", launch.output_dir);
}

void each_column(ArgumentFile& file, const auto& visit) {
  visit("original", file.original);
  visit("path", file.path);
  visit("content", file.content);
}

// In the order of their enumerations.
inline constexpr std::array kEditReasons{"dimension", "stage", "safety", "output"};
inline constexpr std::array kPlaceForms{"flag",      "override", "subcommand", "appended",
                                        "json_word", "file",     "variable",   "assignment"};

}  // namespace partune::storage
