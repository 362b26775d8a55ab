// A sweep's record for tests to vary, which reaches the report through a database.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "storage/writer.h"
#include "tuner/report/report.h"
#include "tuner/text/json.h"

namespace partune::tuner {

// Six trials on two GPUs. By (mp, mbs): (2, 1), (2, 2) which crashes, (2, 4), (1, 1), (1, 2) which
// wins, and (1, 4) which runs out of memory.
class RecordedSweep : public testing::Test {
 protected:
  RecordedSweep() {
    for (const int mp : {2, 1}) {
      for (const int mbs : {1, 2, 4}) add(mp, mbs);
    }
    trial(2).result = {
        .outcome = search::Outcome::kError, .cause = search::Cause::kUserError, .duration_s = 30};
    trial(2).evidence = {0, "RuntimeError: the shapes do not match"};
    trial(6).result = {
        .outcome = search::Outcome::kOom, .cause = search::Cause::kGpuOom, .duration_s = 30};
    trial(6).evidence = {1, "CUDA out of memory"};
  }

  static search::Config layout(int mp, int mbs) {
    using search::Dim;
    return search::Config().set(Dim::kMp, mp).set(Dim::kDp, 2 / mp).set(Dim::kMicroBatch, mbs);
  }

  storage::Trial& add(int mp, int mbs) {
    const std::int64_t id = std::ssize(trials) + 1;
    return trials.emplace_back(
        storage::Trial{.id = id,
                       .run_id = 1,
                       .config = layout(mp, mbs),
                       .global_batch_size = 16,
                       .log_dir = "Job" + std::to_string(id),
                       .started_unix_s = run.started_unix_s + 60 * id,
                       .result = search::Result{.outcome = search::Outcome::kOk,
                                                .score = std::round(1000 * std::sqrt(mbs) / mp),
                                                .peak_memory_mib = 1000.0 * mbs / mp,
                                                .duration_s = 60,
                                                .steps = 10}});
  }

  storage::Trial& trial(std::int64_t id) { return trials.at(id - 1); }

  Report report() const {
    storage::Writer store(storage::Writer::kInMemory);
    storage::Run stored = run;
    store.begin_run(stored, pruned, {});
    for (const storage::Trial& each : trials) {
      const storage::Launch real{
          .is_final = true,
          .program = {"python3", "train.py"},
          .script_args = {"--mp", search::to_text(each.config.get("mp_degree")), "--mbs",
                          search::to_text(each.config.get("micro_batch_size"))}};
      store.begin_trial(stored, each, {&real, 1});
      const search::Sample samples[] = {{.step = 1, .value = 7},
                                        {.step = 2, .value = 9, .steady = true}};
      if (!each.result) continue;
      storage::Series series{{storage::kLossSeries, each.result->loss}};
      for (const auto& [name, range] : each.result->figures)
        series[name] = {{1, range.low}, {2, range.high}};
      store.finish_trial(stored, each, samples, series);
    }
    return make_report(store, "/sweeps/tuner.db", {.samples = true, .all_pruned = true});
  }

  Json json() const { return Json::parse(render_json(report())); }

  // In text, Markdown and HTML.
  void expect_said(const std::string& words) const {
    const Report made = report();
    for (const char* format : {"text", "md", "html"})
      EXPECT_TRUE(render(made, format).find(words) != std::string::npos)
          << format << " lacks " << words << "\n"
          << render_text(made);
  }

  storage::Run run{.started_unix_s = 1'750'000'000,
                   .name = "tuner",
                   .metric_name = "ips",
                   .algorithm = "grid",
                   .model = {.global_batch_size = 16},
                   .hardware = {.gpus_per_node = 2, .memory_mib = 4096},
                   .candidate_count = 7,
                   .settings = {.line = {.head = "torchrun --nproc_per_node 2 train.py"}},
                   .search_s = 300,
                   .ending = "finished",
                   .ending_reason = "every candidate was tried or pruned"};
  std::vector<storage::Trial> trials;
  std::vector<search::RuledOut> pruned{
      {layout(1, 8), "H3", "a smaller micro batch ran out of memory"}};
};

}  // namespace partune::tuner
