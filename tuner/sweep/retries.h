// Which results say nothing about their candidate, and earn it another trial.
#pragma once

#include <optional>
#include <vector>

#include "storage/records.h"

namespace partune::tuner {

// For a trial that has just ended.
bool deserves_retry(const storage::Trial& trial, const std::vector<storage::Trial>& trials);

// How many attempts in a row, up to this one and within its run, ended as interrupted.
int interruptions_in_a_row(const storage::Trial& trial, const std::vector<storage::Trial>& trials);

// The oldest trial that was set aside and has not been run again, if any.
const storage::Trial* next_retry(const std::vector<storage::Trial>& trials);

}  // namespace partune::tuner
