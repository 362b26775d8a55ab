// Rated figures of common accelerators, from configs/gpus.json. They only start a search off.
#pragma once

#include "search/space/workload.h"

namespace partune::tuner {

// Fills the figures that are still zero from the row for hardware.gpu_model, which may be spelt as
// nvidia-smi does ("NVIDIA A100-SXM4-40GB"); a size in the name overrides the row's. "cpu" marks
// the hardware as such. False if the name is unknown.
bool fill_from_gpu_table(search::Hardware& hardware);

}  // namespace partune::tuner
