// How figures and verdicts are put into words, the same way everywhere.
#pragma once

#include <optional>
#include <string>

#include "search/strategy/ranking.h"
#include "storage/records.h"
#include "tuner/report/effects.h"

namespace partune::tuner {

std::string format_number(double value);                              // "12,345" or "4.741"
std::string format_error(double error);                               // "0.021"
std::string format_score(double score, std::optional<double> error);  // "4.741 ± 0.021"
std::string format_memory(double mib);                                // "812 MiB" or "25.5 GiB"
std::string format_duration(double seconds);  // "4.2 s", "3 min 05 s", "2 h 10 min"
std::string format_change(double fraction);   // "+4.2%"
std::string format_time(double unix_s);       // "2025-03-01 14:05 UTC"
std::string format_gpu_hours(double hours, const search::Hardware& hardware);  // "12.5 GPU-hours"
std::string count_of(std::int64_t count, std::string_view noun);  // "1 trial", "2 trials"

std::string describe_hardware(const search::Hardware& hardware);  // "2 × 8 H100, 79.6 GiB each"
std::string describe_model(const search::ModelShape& model);      // as far as it is known
std::string describe_paired_change(const Level& level);           // "-4.2% (3 pairs)", or nothing

// "10% of 80.0 GiB to spare"
std::string describe_headroom(double headroom_mib, const search::Hardware& hardware);

// "4.2% ahead of the runner-up (95% interval 3.1% to 5.3%)"
std::string describe_margin(const search::Margin& margin);

// What a trial showed, after its outcome: its score and memory, or the line that decided it.
std::string describe_result(const storage::Trial& trial);

}  // namespace partune::tuner
