// How soon the search finds the few knobs that matter. The argument is the noise, in percent.
#include <benchmark/benchmark.h>

#include "tests/search/synthetic_knobs.h"

namespace partune::search {
namespace {

void three_of_twelve_knobs(benchmark::State& state) {
  constexpr unsigned kFirstSeed = 1000;  // beyond those of the tests
  constexpr int kJobs = 200;
  const double noise = state.range(0) / 100.0;
  while (state.KeepRunning()) {
    for (unsigned seed = kFirstSeed; seed < kFirstSeed + kJobs; ++seed) {
      for (const int limit : {15, 100}) {
        SyntheticKnobs job(seed);
        KnobSweep sweep(switches(12));
        sweep.run([&](const Config& config) { return job.measured(config, noise); }, limit);
        const double share = job.share_of_best(sweep.winner());
        const std::string when = limit == 15 ? "_in_15" : "_at_end";
        state.counters["share" + when] += share / kJobs;
        state.counters["within_3%" + when] += (share >= 0.97 ? 1.0 : 0.0) / kJobs;
        state.counters["trials" + when] += 1.0 * sweep.history.size() / kJobs;
      }
    }
  }
}
BENCHMARK(three_of_twelve_knobs)->Arg(1)->Arg(3)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace partune::search
