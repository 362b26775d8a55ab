#include "tuner/adopt/real_script.h"

#include <fmt/core.h>

#include "launcher/process/exec_watch.h"
#include "launcher/text.h"
#include "tuner/adopt/script_call.h"
#include "tuner/text/display.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

using launcher::Call;
using launcher::Replacement;

class SettingsPutter {
 public:
  SettingsPutter(const TunedScript& script, const ScriptCall& call, std::filesystem::path folder)
      : script_(script), call_(call), folder_(std::move(folder)) {}

  std::optional<Replacement> operator()(Call call) {
    const launcher::Starter::Kind kind = launcher::starter_of(call.words).kind;
    const bool is_first = job_name_.empty();
    if (kind == launcher::Starter::Kind::kRemote ||
        !(is_first ? spotter_(call)
                   : std::ranges::count(call.words, job_name_, launcher::file_name) > 0))
      return std::nullopt;
    if (!is_first && kind == launcher::Starter::Kind::kOther &&
        launcher::file_name(call.words.front()) != job_name_)
      return std::nullopt;  // a wrapper, or a tool that is merely given the script

    const bool lacks_launcher = call_.take_out_stand_in(call.words);
    std::filesystem::current_path(call.folder);
    JobCommand job = take_apart(call);
    if (!is_first && launcher::file_name(job.script) != job_name_) return std::nullopt;
    job_name_ = launcher::file_name(job.script);
    const std::optional<storage::Launch> today =
        carry_over(script_.tuned, script_.own_args, job.read(), folder_);
    if (!today && is_first) {
      throw std::runtime_error(
          fmt::format("the script now starts {} with other flags than it did for the sweep, so it "
                      "was stopped. Tune it again",
                      job_name_));
    }
    if (!today) {
      say(fmt::format(
          "The script starts {} again with other flags, so that run keeps its own settings",
          job_name_));
      if (!lacks_launcher) return std::nullopt;
    }
    call.words.resize(call.words.size() - job.script_args.size());
    if (today) take_settings(*today, job, call.environment);
    call.words.insert(call.words.end(), job.script_args.begin(), job.script_args.end());
    if (lacks_launcher) use_own_launcher(job, call);
    // A traced process cannot gain rights, and `sudo shutdown` must not fail.
    return Replacement{std::move(call), spotter_.shell_text().find("sudo ") != std::string::npos};
  }

 private:
  static void take_settings(const storage::Launch& launch, JobCommand& job,
                            launcher::Environment& variables) {
    // An earlier line may have cleaned up the sweep's folder.
    for (const storage::ArgumentFile& file : launch.files) {
      if (!std::filesystem::exists(file.path))
        write_file_atomically(file.path, file.content, kPrivateMode);
    }
    job.script_args = launch.script_args;
    launcher::overlay(variables, launch.env);
  }

  void use_own_launcher(const JobCommand& job, Call& call) const {
    call.words = job.launch_words();
    call.words.insert(call.words.begin(), {std::filesystem::read_symlink("/proc/self/exe"),
                                           "launch", "--log_dir", folder_});
    launcher::overlay(call.environment, job.launcher_variables);
  }

  const TunedScript& script_;
  const ScriptCall& call_;
  const std::filesystem::path folder_;
  JobSpotter spotter_{script_.typed.words, script_.hints, /*is_quiet=*/true};
  std::string job_name_;  // once it has started
};

}  // namespace

int run_tuned_script(const TunedScript& script, const launcher::LaunchOptions& options) {
  std::filesystem::current_path(script.typed.folder);
  const ScriptCall call(script.typed);
  SettingsPutter put_in(script, call, options.log_dir);
  launcher::SignalQueue signals;
  const launcher::Watched watched =
      launcher::run_replacing(call.call(), signals, options.stop_grace_s, std::ref(put_in));
  if (watched.call) return watched.exit_code;
  throw std::runtime_error(fmt::format("`{}` ended with exit code {} before it started the job",
                                       shell_join(script.typed.words), watched.exit_code));
}

}  // namespace partune::tuner
