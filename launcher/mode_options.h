// The groups of options that have rules of their own. All throw UsageError.
#pragma once

#include "launcher/options.h"
#include "launcher/settings.h"

namespace partune::launcher {

Mode read_mode(const Settings& settings, bool legacy);
PsOptions read_ps_options(const Settings& settings, Mode mode, bool legacy, bool on_cloud);

// It needs the options' environment, mode and elastic settings.
ClusterOptions read_cluster_options(const Settings& settings, const LaunchOptions& options);

}  // namespace partune::launcher
