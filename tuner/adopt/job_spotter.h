// Tells which of the programs that a script starts is the training job. In doubt it stops too early
// rather than too late, since the user can name the job but cannot take back a run.
#pragma once

#include <optional>
#include <string>

#include "tuner/adopt/job_command.h"
#include "tuner/adopt/script_outline.h"

namespace partune::tuner {

struct JobHints {
  std::string named_job;  // the script that the user calls the job; empty to go by the rest
  Words varied;           // the names that the user searches, which the job's words may have
};

class JobSpotter {
 public:
  JobSpotter(Words typed, JobHints hints, bool is_quiet = false)
      : typed_(std::move(typed)),
        named_job_(std::move(hints.named_job)),
        varied_(std::move(hints.varied)),
        is_quiet_(is_quiet) {}

  // Whether to stop at this call. Unless quiet, says so when it lets a Python script run.
  bool operator()(const launcher::Call& call);

  // Throws InputError if the shell scripts name another script that is more likely the job.
  void check_is_the_job(const JobCommand& job) const;

  const std::string& shell_text() const { return shell_text_; }
  // "train.sh, line 12"; empty if the scripts name no launcher.
  const std::string& launcher_line() const { return launcher_line_; }
  const std::optional<launcher::Call>& tool() const { return tool_; }

 private:
  void note_script(const launcher::Call& call);
  bool is_named(const launcher::Call& call) const;
  bool is_training(const launcher::Call& call, const launcher::Starter& starter) const;
  bool is_training_command(std::span<const std::string> words) const;
  bool is_training_code();
  bool has_jobs_settings(const std::string& text) const;
  bool is_followed_by_job(const std::string& name) const;
  Words other_scripts(const std::string& script) const;

  Words typed_;
  std::string named_job_;
  Words varied_;
  bool is_quiet_;
  bool is_under_make_ = false;
  ScriptOutline outline_;
  int inline_python_count_ = 0;
  std::string shell_text_;
  std::string launcher_line_;
  std::optional<launcher::Call> tool_;
};

// Whether a command for another host or a container seems to start a job there.
bool carries_job(const Words& words);

// Programs that only run the command that follows them.
bool is_wrapper(const std::string& program);

}  // namespace partune::tuner
