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

// What went wrong and what to do about it.
std::string describe_common_failure(std::span<const storage::Trial* const> failures,
                                    const std::string& metric_name,
                                    std::span<const std::string> metric_names_seen,
                                    const std::string& blamed_host);

}  // namespace partune::tuner
