// What a sweep records of its surroundings so that a trial can be run again, and drift be seen.
#pragma once

#include <string>

#include "launcher/launch.h"
#include "storage/records.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

inline constexpr const char* kOutputVariable = "PARTUNE_OUTPUT_DIR";
inline constexpr const char* kTrialVariable = "PARTUNE_TRIAL";

// The keys of storage::Run::settings.
inline constexpr const char* kOutputOptionsSetting = "output_options";  // separated by commas
inline constexpr const char* kMetricRegexSetting = "metric_regex";
inline constexpr const char* kTimeLimitSetting = "time_limit_s";
inline constexpr const char* kEarlyStopSetting = "early_stop";  // present if it is on

// For storage::Run::settings.
storage::Facts settings_of(const Spec& spec);

// For storage::Run::launcher.
storage::Facts launcher_facts(const launcher::LaunchOptions& options,
                              const launcher::JobShape& shape);

// The program that starts the script, and for Python its version and those of the training
// frameworks installed with it. All is read from files: nothing is run.
storage::Facts interpreter_versions(const std::string& program,
                                    const launcher::Environment& environment);

}  // namespace partune::tuner
