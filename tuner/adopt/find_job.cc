#include "tuner/adopt/find_job.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "launcher/confine/daemons.h"
#include "launcher/process/exec_watch.h"
#include "launcher/process/spawn.h"
#include "tuner/adopt/script_call.h"
#include "tuner/adopt/tools.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using launcher::Call;
using launcher::Starter;
using Kind = Starter::Kind;

// The call as it should be written: on the far side of the remote program.
[[noreturn]] void refuse_out_of_reach(const Call& call, const std::string& launcher_line) {
  const Starter remote = launcher::starter_of(call.words);
  Words words(call.words.begin() + remote.name_at, call.words.end());
  words.front() = std::filesystem::path(words.front()).filename();
  std::string example = "partune tune -- torchrun ...";
  const RE2 start(
      R"((^|[\s;&])((?:\S*/)?(?:torchrun|accelerate launch|deepspeed|python[\d.]*|llamafactory-cli|swift|axolotl)(?:\s|$)))");
  for (std::size_t at = 1; at < words.size(); ++at) {
    const Starter inner = launcher::starter_of(std::span(words).subspan(at));
    const bool is_script = launcher::is_shell(words[at])
                               ? at + 1 < words.size() && !words[at + 1].starts_with('-')
                               : words[at].ends_with(".sh");
    if (inner.starts_workers() || inner.kind == Kind::kPython ||
        (is_script && remote.name != "sbatch")) {
      words.insert(words.begin() + at, {"partune", "tune", "--"});
    } else if (!RE2::Replace(&words[at], start, R"(\1partune tune -- \2)")) {
      continue;
    }
    example = shell_join(words);
    break;
  }
  throw InputError(fmt::format(
      "the job starts behind {}, where partune cannot reach it, so that was not run. Put `partune "
      "tune --` in front of the launcher{}, and run the command as you do today:\n  {}",
      remote.name, launcher_line.empty() ? "" : " (" + launcher_line + ")", example));
}

// A wrapper stays in the user's line if it hands the arguments on as they are.
void keep_outer_words(const Words& outer, JobCommand& job) {
  const Words& args = job.tool_environment ? job.tool_args : job.script_args;
  if (outer.size() > args.size() && std::equal(args.rbegin(), args.rend(), outer.rbegin()))
    job.head.assign(outer.begin(), outer.end() - std::ssize(args));
}

// Takes out what the shell and we ourselves have put in.
void restore_variables(const Call& typed, const std::string& stand_ins,
                       launcher::Environment& environment) {
  for (const char* name : {"_", "SHLVL", "OLDPWD"}) {
    environment.erase(name);
    if (const auto value = launcher::lookup(typed.environment, name)) environment[name] = *value;
  }
  stop_asking_for_launcher(environment);
  std::string& path = environment["PATH"];
  // pyenv's shim has done its work by choosing the interpreter.
  if (environment.contains("PYENV_DIR") && !typed.environment.contains("PYENV_DIR")) {
    RE2::GlobalReplace(
        &path,
        RE2::QuoteMeta(launcher::lookup(environment, "PYENV_ROOT").value_or("pyenv")) +
            "/(libexec|plugins/[^:]*):",
        "");
    environment.erase("PYENV_DIR");
    environment.erase("PYENV_HOOK_PATH");
  }
  if (const std::size_t at = path.find(":" + stand_ins); at != std::string::npos)
    path.erase(at, stand_ins.size() + 1);
}

void refuse_if_no_job(const Call& call, const JobSpotter& spotter, const Confinement& confinement) {
  const Starter starter = launcher::starter_of(call.words);
  if (starter.kind == Kind::kRemote && carries_job(call.words) && call.outside_listener.empty())
    refuse_out_of_reach(call, spotter.launcher_line());
  if (confinement.stops_before(call)) throw InputError(why_stopped_before(call, "the script"));
  if (starter.kind == Kind::kRemote) refuse_out_of_reach(call, spotter.launcher_line());
  if (starter.kind == Kind::kOther && launcher::is_python(call.words.front())) {
    throw InputError(
        "the job seems to be Python code that stands in the script itself, so it was not run. Put "
        "that code into a file of its own. If it only prepares the job, name that with --job");
  }
}

JobCommand run_up_to_job(const Call& typed, bool is_script, const JobHints& hints,
                         Confinement& confinement, const std::filesystem::path& views) {
  confinement.require_possible();
  say(fmt::format(
      "Running `{}` up to its launcher. {}The job itself will not run.", shell_join(typed.words),
      !is_script           ? ""
      : confinement.is_off ? "The script's earlier lines will run, and its later lines will not. "
                           : "The script's earlier lines run on a private view of your files. "));
  Call watched_call = typed;
  ask_for_launcher(watched_call.environment);
  const ScriptCall script(watched_call);
  if (!confinement.is_off) {
    confinement.early_lines = std::make_shared<EarlyLines>(
        confinement.plan(views, name_for_script_view(), typed.environment));
  }
  const auto& early_lines = confinement.early_lines;
  JobSpotter spotter(typed.words, hints);
  launcher::Watched watched = launcher::run_until(
      script.call(), early_lines ? &early_lines->view() : nullptr, [&](const Call& call) {
        if (!call.outside_listener.empty()) return confinement.stops_before(call);
        // What is no daemon's client, such as mpirun, starts a program that we could not tune.
        const bool starts_unknown = launcher::starter_of(call.words).kind == Kind::kRemote &&
                                    !launcher::is_daemons_client(call) &&
                                    call.words.back() != "hostname" &&
                                    call.words.back() != "--version";
        return spotter(call) || confinement.stops_before(call) || starts_unknown;
      });
  if (!watched.call) {
    throw InputError(fmt::format(
        "`{}` ended with exit code {} before it started {}. {}", shell_join(typed.words),
        watched.exit_code,
        hints.named_job.empty() ? "a launcher or a training script" : hints.named_job,
        watched.exit_code != 0 ? "Its own messages are above"
                               : "To have every trial run it as a whole, pass --as_is"));
  }
  Call& call = *watched.call;
  refuse_if_no_job(call, spotter, confinement);
  restore_variables(typed, script.stand_ins(), call.environment);
  script.take_out_stand_in(call.words);
  early_lines ? early_lines->enter(call.folder) : std::filesystem::current_path(call.folder);
  std::optional<Call> tool = spotter.tool();
  if (tool) restore_variables(typed, script.stand_ins(), tool->environment);
  JobCommand job = tool ? take_apart_under(*tool, call) : take_apart(call);
  for (const std::string& word : job.script_args) {
    if (word.find("/dev/fd/") == std::string::npos) continue;
    throw InputError(
        fmt::format("the script passes {} to the job, which can be read only once. Write that text "
                    "to a file, and pass the file",
                    word));
  }
  spotter.check_is_the_job(job);
  for (const Call& other : watched.left_in_background) {
    if (tool && (other.words == call.words || other.words == tool->words)) continue;  // a worker
    warn(fmt::format(
        "the script had started {} in the background, and trials will run without it. If the job "
        "needs it, start it yourself before partune, or pass --as_is",
        launcher::program_name(other)));
  }
  job.was_spotted = true;
  job.shell_text = spotter.shell_text();
  if (watched.has_own_input) {
    throw InputError(
        "the script gives the job its input through a pipe or a redirection, which neither trials "
        "nor the printed command would get. Have the job read a file by its name, or pass --as_is");
  }
  if (!watched.wrapper.empty()) {
    job.flags.insert(job.flags.end(), {"--wrapper", join(watched.wrapper, " ")});
    job.head.insert(job.head.begin(), watched.wrapper.begin(), watched.wrapper.end());
  }
  if (!is_script) keep_outer_words(typed.words, job);
  return job;
}

}  // namespace

JobCommand find_job(const Call& typed, const JobHints& hints, Confinement& confinement,
                    const std::filesystem::path& views) {
  const Starter starter = launcher::starter_of(typed.words);
  if (starter.kind == Kind::kRemote) refuse_out_of_reach(typed, "");
  if (starter.kind != Kind::kOther && starter.kind != Kind::kTool) return take_apart(typed);

  const std::string& name = typed.words.front();
  const auto program = launcher::find_program(name, launcher::lookup(typed.environment, "PATH"));
  std::error_code absent;
  if (!program && !std::filesystem::is_regular_file(name, absent))
    throw InputError(fmt::format("there is no script or program {}, here or on PATH", name));
  const bool starts_another = starter.kind == Kind::kTool || is_wrapper(name);
  const bool is_script = !starts_another && (launcher::is_shell(name) ||
                                             launcher::read_shell_script(program.value_or(name)));
  return starts_another || is_script ? run_up_to_job(typed, is_script, hints, confinement, views)
                                     : whole_program(typed);
}

}  // namespace partune::tuner
