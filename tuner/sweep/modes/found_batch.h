// The sweep that follows gbs.
#pragma once

#include <cstdint>

#include "tuner/spec/batch_ladder.h"
#include "tuner/sweep/prepared_sweep.h"

namespace partune::tuner {

struct SweepWithBatch {
  // The same job on the same allocation as `earlier`. Throws as PreparedSweep does.
  SweepWithBatch(const JobSetup& earlier, std::int64_t global_batch_size)
      : spec(with_batch(earlier.spec, global_batch_size)),
        sweep(spec, earlier.allocation, earlier.folder) {}

  const Spec spec;
  PreparedSweep sweep;
};

}  // namespace partune::tuner
