// Notices when trials fail for a reason that no other configuration will cure.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/records.h"

namespace partune::tuner {

// The trials that count, if none succeeded and all failed in one way that is not the
// configuration's own (as running out of memory is). Otherwise empty.
std::vector<const storage::Trial*> common_failures(const std::vector<storage::Trial>& trials);

// Neighbours in a search share most of their settings, and may share a failure for that reason.
// The untried candidate that differs most from the failed ones tells the two cases apart.
std::optional<search::Config> least_similar(std::span<const search::Config> candidates,
                                            std::span<const storage::Trial* const> failures,
                                            const search::History& history);

// For a trial that ends before any has succeeded: why it alone shows that no other will do better,
// if it does. That is so when the user's own command fails, or a required figure is never logged.
std::optional<std::string> reason_not_to_go_on(const storage::Trial& trial,
                                               const std::vector<storage::Trial>& trials,
                                               const storage::Run& run,
                                               std::span<const std::string> metric_names_seen,
                                               std::span<const storage::Edit> edits);

// What went wrong and what to do about it.
std::string describe_common_failure(std::span<const storage::Trial* const> failures,
                                    const std::string& metric_name,
                                    std::span<const std::string> metric_names_seen,
                                    const std::string& blamed_host);

}  // namespace partune::tuner
