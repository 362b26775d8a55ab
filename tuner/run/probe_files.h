// Puts the probe of configs/python/ on the path of a trial's workers.
#pragma once

#include <filesystem>
#include <vector>

#include "launcher/process/job.h"
#include "tuner/run/job_source.h"

namespace partune::tuner {

// Writes it beside the job's logs, unless the job is to have none.
std::vector<launcher::Worker> with_probe(std::vector<launcher::Worker> workers, const NodeJob& job);

std::filesystem::path probe_output(const NodeJob& job, int rank);

}  // namespace partune::tuner
