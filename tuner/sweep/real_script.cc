// How a Sweep runs the winner through the user's own script, with its pipes and its later lines.
#include <algorithm>

#include "launcher/process/tracing.h"
#include "tuner/adopt/find_job.h"
#include "tuner/sweep/sweep.h"

namespace partune::tuner {
namespace {

// The script works some words out anew each time, such as a dated folder that its later lines read.
Words with_todays_words(Words tuned, const Words& when_tuned, const Words& today) {
  if (when_tuned.size() != today.size()) return tuned;
  for (std::string& word : tuned) {
    const std::size_t at = std::ranges::find(when_tuned, word) - when_tuned.begin();
    if (at < today.size() &&
        std::ranges::count(when_tuned, word) == std::ranges::count(today, today[at]))
      word = today[at];
  }
  return tuned;
}

}  // namespace

bool Sweep::takes_real_job(const NodeJob& job) {
  if (flags_.origin.job.was_spotted && job.launches.size() == 1 && !launcher::why_not_traceable()) {
    taken_job_ = job;
  } else if (flags_.confinement.early_lines) {
    flags_.confinement.early_lines->keep_additions();
  }
  return taken_job_.has_value();
}

std::optional<int> Sweep::run_taken_job() {
  if (!taken_job_) return std::nullopt;
  flags_.confinement.early_lines.reset();
  const storage::Launch& tuned = taken_job_->launches.front();
  const JobOrigin& origin = flags_.origin;
  std::filesystem::current_path(origin.typed.folder);
  return run_script(origin.typed, origin.named_job, taken_job_->share.options,
                    [&](Words& args, launcher::Environment& variables) {
                      args = with_todays_words(tuned.script_args, origin.job.script_args, args);
                      launcher::overlay(variables, tuned.env);
                    });
}

}  // namespace partune::tuner
