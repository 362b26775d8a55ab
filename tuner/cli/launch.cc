#include "launcher/launch.h"

#include <fmt/core.h>

#include "launcher/text.h"
#include "tuner/cli/command_line.h"
#include "tuner/input_error.h"
#include "tuner/sweep/tune.h"

namespace partune::tuner {
namespace {

std::vector<launcher::ExtraFlag> sweep_flags() {
  return {
      {"auto_tuner_json", "FILE", "tune the job as this file says, then launch the winner"},
      {"sweep_dir", "DIR", "where the sweep's files go (default: the tuner file's folder)"},
      {"search_algo", "NAME", "search this way, whatever the tuner file says"},
      {"warm_start", "DB", "learn from an earlier sweep of a related job; repeatable"},
      {"fresh", "", "archive the sweep on record and start a new one"},
      {"allow_changes", "", "resume although the model, command, files or hardware changed"},
      {"retry", "ID|OUTCOME", "set these trials' verdicts aside and run them again; repeatable"},
  };
}

TuneRequest tune_request(const launcher::LaunchOptions& options) {
  const auto all = [&](const char* name) {
    const auto found = options.extra.find(name);
    return found == options.extra.end() ? std::vector<std::string>{} : found->second;
  };
  const auto last = [&](const char* name) { return all(name).empty() ? "" : all(name).back(); };
  return {.tuner_file = last("auto_tuner_json"),
          .sweep_dir = last("sweep_dir"),
          .algorithm = last("search_algo"),
          .warm_starts = all("warm_start"),
          .retries = launcher::split(launcher::join(all("retry"))),
          .fresh = options.extra.contains("fresh"),
          .allow_changes = options.extra.contains("allow_changes")};
}

}  // namespace

int run_launch(Arguments args) {
  const auto options =
      launcher::parse_launch_options(args, sweep_flags(), launcher::current_environment());
  if (!options) return 0;
  if (options->extra.contains("auto_tuner_json")) return tune(tune_request(*options), *options);
  if (!options->extra.empty()) {
    throw InputError(fmt::format("--{} belongs to a sweep; add --auto_tuner_json FILE, or drop it",
                                 options->extra.begin()->first));
  }
  return launcher::launch(*options);
}

}  // namespace partune::tuner
