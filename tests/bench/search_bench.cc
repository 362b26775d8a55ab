// The time that guided takes to propose a trial, by candidates and finished trials.
#include <benchmark/benchmark.h>

#include <utility>

#include "search/model/preview.h"
#include "search/model/random_numbers.h"
#include "search/strategy/strategy.h"

namespace partune::search {
namespace {

constexpr int kGpus = 64;

// Every layout of a 13B model, repeated for as many values of a custom dimension as it takes.
Problem make_problem(std::int64_t candidates) {
  Problem problem{.model = {512, 40, 5120, 13824, 40, 40, 32000, 4096},
                  .hardware = {kGpus / 8, 8, "A100", false, 81920, 312, 300, 25}};
  for (std::int64_t i = 0; i < candidates; ++i) {
    std::int64_t rest = i;
    const auto digit = [&](int base) {
      return static_cast<int>(std::exchange(rest, rest / base) % base);
    };
    Config config;
    for (const Dim dim : {Dim::kMp, Dim::kPp, Dim::kMicroBatch}) config.set(dim, 1 << digit(3));
    config.set(Dim::kDp, 1 << digit(2)).set(Dim::kStage, 1 + digit(3));
    config.set(Dim::kSharding, kGpus / config.gpu_count());
    config.set(Dim::kRecompute, digit(2)).set("kernel", digit(2) == 0 ? "plain" : "fused");
    problem.candidates.push_back(config.set("bucket", rest));
  }
  return problem;
}

History make_history(const Problem& problem, std::int64_t trials) {
  RandomNumbers random(1);
  History history;
  for (std::int64_t i = 0; i < trials; ++i) {
    const Config& config = problem.candidates[random.below(problem.candidates.size())];
    const Preview truth = preview({&config, 1}, problem.model, problem.hardware, {}).front();
    Result result{.outcome = Outcome::kOom, .device_oom = true};
    if (truth.chance_to_fit > 0.5) {
      const double step_s = truth.step.total_s() * (1 + 0.1 * random.uniform());
      result = {.outcome = Outcome::kOk,
                .score = 1 / step_s,
                .peak_memory_mib = truth.memory.total_mib(),
                .step_s = step_s};
    }
    history.push_back({.trial_id = i + 1, .config = config, .result = result});
  }
  return history;
}

void guided_proposal(benchmark::State& state) {
  Problem problem = make_problem(state.range(0));
  problem.options.stop_rule = false;
  const History history = make_history(problem, state.range(1));
  const auto strategy = make_strategy(problem);
  while (state.KeepRunning()) benchmark::DoNotOptimize(strategy->next(history, {}));
}

// Once per sweep.
void guided_start(benchmark::State& state) {
  const Problem problem = make_problem(state.range(0));
  while (state.KeepRunning()) benchmark::DoNotOptimize(make_strategy(problem));
}

BENCHMARK(guided_proposal)
    ->ArgNames({"candidates", "trials"})
    ->ArgsProduct({{10'000}, {0, 10, 30}})
    ->ArgsProduct({{1'000, 10'000, 20'000, 40'000, 80'000}, {100}})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(guided_start)->ArgName("candidates")->Arg(10'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace partune::search
