// The surroundings of a sweep: what resuming must find unchanged, and what reproducing wants to
// know.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/launch.h"
#include "launcher/options.h"
#include "storage/records.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

// The variables that are known to bear on speed or memory.
storage::Facts relevant_environment(launcher::Environment environment);

// How the name of a defining fact about an argument file begins.
inline constexpr std::string_view kArgumentFileFact = "argument file ";

// For storage::Run::settings_files.
storage::Facts read_settings_files(const Invocation& command);

// One line for each fact that differs: "model_cfg.num_layers: 32 -> 40".
std::vector<std::string> describe_changes(const storage::Facts& before,
                                          const storage::Facts& after);

inline constexpr const char* kOutputVariable = "PARTUNE_OUTPUT_DIR";
inline constexpr const char* kTrialVariable = "PARTUNE_TRIAL";

// What the run keeps of the tuner file, and what is read back from there.
storage::RunSettings settings_of(const Spec& spec);
Metric recorded_metric(const storage::Run& run);
Limits recorded_limits(const storage::Run& run);  // of a single trial
std::vector<ExpectedSetting> recorded_echoes(const storage::Run& run, const storage::Trial& trial);

// For storage::Run::launcher.
storage::Facts launcher_facts(const launcher::LaunchOptions& options,
                              const launcher::JobShape& shape);

}  // namespace partune::tuner
