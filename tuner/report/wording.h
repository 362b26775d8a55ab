// How setups and verdicts are put into words, the same way everywhere.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/strategy/ranking.h"
#include "storage/records.h"
#include "tuner/report/effects.h"
#include "tuner/text/display.h"

namespace partune::tuner {

std::string format_gpu_hours(double hours, const search::Hardware& hardware);  // "12.5 GPU-hours"

std::string describe_hardware(const search::Hardware& hardware);  // "2 × 8 H100, 79.6 GiB each"
std::string describe_model(const search::ModelShape& model);      // as far as it is known
std::string describe_paired_change(const Level& level);           // "-4.2% (3 pairs)", or nothing
std::string describe_best_change(const Level& level);  // "+3.0% (cannot win)", or nothing

// "10% of 80.0 GiB to spare"
std::string describe_headroom(double headroom_mib, const search::Hardware& hardware);

// "4.2% ahead of the runner-up (95% interval 3.1% to 5.3%)"
std::string describe_margin(const search::Margin& margin);

// What a reader should know of how a trial went: "a worker crashed at exit".
std::vector<std::string> describe_flags(const storage::Trial& trial);

// What a trial showed, after its outcome: its score and memory, or the line that decided it.
std::string describe_result(const storage::Trial& trial);

}  // namespace partune::tuner
