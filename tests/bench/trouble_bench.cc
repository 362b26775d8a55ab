#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iterator>

#include "tests/tuner/troubled_cluster.h"

namespace partune::tuner {
namespace {

// PARTUNE_SEEDS sweeps of each kind, from PARTUNE_FIRST_SEED on.
void sweep_each_seed(benchmark::State& state, Lineup lineup) {
  const auto setting = [](const char* name, int usual) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoi(text) : usual;
  };
  TroubleFigures figures;
  for ([[maybe_unused]] auto pass : state) {
    figures = sweep_under(static_cast<Trouble>(state.range(0)), setting("PARTUNE_FIRST_SEED", 0),
                          setting("PARTUNE_SEEDS", 20), lineup);
  }
  state.SetLabel(std::string(kTroubleNames[state.range(0)]));
  state.counters = {{"right", figures.right},
                    {"covered", figures.covered},
                    {"tried_best", figures.tried_best},
                    {"trials", figures.trials},
                    {"steps", figures.steps},
                    {"accused", figures.accused},
                    {"repeats", figures.repeats},
                    {"gains", figures.gains},
                    {"gains_covered", figures.gains_covered}};
}

void each_trouble(benchmark::internal::Benchmark* bench) {
  bench->DenseRange(0, std::size(kTroubleNames) - 1)->Iterations(1)->Unit(benchmark::kSecond);
}

void winner_under_trouble(benchmark::State& state) { sweep_each_seed(state, Lineup::kNoBaseline); }
BENCHMARK(winner_under_trouble)->Apply(each_trouble);

void gain_under_trouble(benchmark::State& state) { sweep_each_seed(state, Lineup::kBaseline); }
BENCHMARK(gain_under_trouble)->Apply(each_trouble);

// Only where the trouble leaves the candidates equal.
void ties_under_trouble(benchmark::State& state) {
  sweep_each_seed(state, Lineup::kBaselineAmongEquals);
}
BENCHMARK(ties_under_trouble)
    ->ArgsProduct({{static_cast<int>(Trouble::kCalm), static_cast<int>(Trouble::kSlowStart),
                    static_cast<int>(Trouble::kWander), static_cast<int>(Trouble::kNoise),
                    static_cast<int>(Trouble::kAccidents)}})
    ->Iterations(1)
    ->Unit(benchmark::kSecond);

}  // namespace

}  // namespace partune::tuner
