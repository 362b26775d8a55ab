#include "tuner/batch/script.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "launcher/process/log_tail.h"
#include "launcher/process/process_tree.h"
#include "tuner/batch/manifest.h"
#include "tuner/run/slurm_job.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostWarmStarts = 32;

// Made by the job itself, so that it is on no command line and in no file of ours.
constexpr char kMakeToken[] =
    "PARTUNE_TOKEN=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \\n')\nexport PARTUNE_TOKEN\n";

std::string with_escapes(std::string_view text, std::string_view special, char escape) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += escape;
    escaped += letter;
  }
  return escaped;
}

// sbatch reads these lines itself, by rules that are not quite a shell's.
std::string directive(const std::string& name, const std::string& value) {
  if (value.empty()) return fmt::format("#SBATCH --{}\n", name);
  if (shell_quote(value) == value) return fmt::format("#SBATCH --{}={}\n", name, value);
  return fmt::format("#SBATCH --{}=\"{}\"\n", name, with_escapes(value, "\"\\", '\\'));
}

std::string directives(const Batch& batch, const BatchSweep& sweep, const std::string& job_name) {
  Flags options = sweep.sbatch;
  if (!options.contains("no-requeue")) options["requeue"] = {""};
  if (batch.max_jobs) {
    std::vector<std::string>& others = options["dependency"];
    others = {others.empty() ? "singleton" : others.front() + ",singleton"};
  }
  const fs::path log = BatchSweepFiles(batch, sweep).log();
  std::string lines =
      directive("job-name", job_name) + directive("nodes", std::to_string(sweep.nodes)) +
      directive("ntasks-per-node", "1") +
      directive("output", with_escapes(log.string(), "%", '%')) + directive("open-mode", "append");
  for (const auto& [name, values] : options) lines += directive(name, values.front());
  return lines;
}

std::string end_time_line(const BatchSweep& sweep) {
  const auto time = sweep.sbatch.find("time");
  const double limit_s =
      time == sweep.sbatch.end() ? 0 : parse_slurm_duration_s(time->second.front()).value_or(0);
  if (limit_s <= 0) return "";
  return fmt::format("export {}=$(($(date +%s) + {:.0f}))\n", kEndTimeVariable, limit_s);
}

// Which of the earlier sweeps have finished is known only when this one starts.
std::string warm_start_lines(const Batch& batch, const BatchSweep& sweep) {
  std::vector<std::string> earlier;
  for (const BatchSweep* other = batch.sweeps.data(); batch.warm_start && other != &sweep;
       ++other) {
    if (other->is_tune == sweep.is_tune && other->metric == sweep.metric)
      earlier.push_back(other->name);
  }
  if (earlier.empty()) return "";
  const SweepFiles files{"$folder", BatchSweepFiles(batch, sweep).stem};
  return fmt::format(
      "warm=()\nfor name in {}; do\n  folder={}/$name\n"
      "  if [[ -e {} ]]; then warm+=(--warm_start \"{}\"); fi\ndone\n",
      shell_join(std::span(earlier).last(std::min(earlier.size(), kMostWarmStarts))),
      shell_quote(batch.folder.string()), files.best_json().string(), files.database().string());
}

std::string srun_line(const BatchSweep& sweep) {
  std::vector<std::string> words{"srun", fmt::format("--nodes={}", sweep.nodes),
                                 fmt::format("--ntasks={}", sweep.nodes), "--ntasks-per-node=1",
                                 "--export=ALL"};
  // Some versions of srun do not take this over from the job.
  if (const auto cpus = sweep.sbatch.find("cpus-per-task"); cpus != sweep.sbatch.end())
    words.push_back("--cpus-per-task=" + cpus->second.front());
  words.insert(words.end(), sweep.srun.begin(), sweep.srun.end());
  return shell_join(words) + " \\\n  ";
}

// Each pod has a log of its own, and `kubectl logs` shows the same. The container ends with this
// script, so tee gets a moment to finish.
std::string pod_log_lines(const BatchSweepFiles& files) {
  return fmt::format(R"sh(log={}
if ((JOB_COMPLETION_INDEX > 0)); then log=${{log%.log}}.$JOB_COMPLETION_INDEX.log; fi
(umask 077 && : >>"$log")
exec > >(tee -a "$log") 2>&1
tee_pid=$!
trap 'exec >&- 2>&-; for _ in {{1..50}}; do kill -0 $tee_pid || break; sleep 0.1; done' EXIT
trap 'exit 143' TERM
)sh",
                     shell_quote(files.log().string()));
}

// The first wait ends when the signal comes, and the second when partune has stopped.
constexpr char kPassOnTerm[] = R"sh( &
partune_pid=$!
trap 'kill $partune_pid || true' TERM
wait $partune_pid || wait $partune_pid)sh";

constexpr int kPodWaitS = 3600;  // a Job's pods are scheduled one by one, as nodes come free

std::string pod_flags(const Batch& batch, const BatchSweep& sweep) {
  std::string flags = fmt::format("--nnodes={} ", sweep.nodes);
  if (sweep.nodes == 1) return flags;
  flags += "--rank=\"$JOB_COMPLETION_INDEX\" ";
  if (!sweep.flags.contains("master"))
    flags += fmt::format("--master={} ", first_pod_endpoint(kubernetes_job_name(batch, sweep)));
  if (!sweep.flags.contains("join_timeout")) flags += fmt::format("--join_timeout={} ", kPodWaitS);
  return flags;
}

constexpr char kOnlyThisNode[] = "127.0.0.1:29500";

std::string export_lines(const std::map<std::string, std::string>& variables) {
  std::string lines;
  for (const auto& [name, value] : variables)
    lines += fmt::format("export {}={}\n", name, shell_quote(value));
  return lines;
}

constexpr double kPollS = 0.2;
constexpr double kLeftoverGraceS = 3;

}  // namespace

std::vector<std::string> launch_words(const BatchSweep& sweep, const fs::path& tuner_file,
                                      Engine engine) {
  std::vector<std::string> words{fs::read_symlink("/proc/self/exe")};
  if (sweep.is_tune) {
    words.insert(words.end(), {"tune", "--sweep_dir", tuner_file.parent_path()});
  } else {
    words.insert(words.end(), {"launch", "--auto_tuner_json", tuner_file});
  }
  if (engine == Engine::kSimulated && sweep.nodes > 1)
    words.push_back(fmt::format("--simulate_nodes={}", sweep.nodes));
  for (const auto& [name, values] : sweep.flags) {
    for (const std::string& value : values) words.push_back(fmt::format("--{}={}", name, value));
  }
  return words;
}

std::map<std::string, std::string> placement_variables(int nodes, const std::string& first_node) {
  const std::size_t colon = first_node.rfind(':');
  return {{"NNODES", std::to_string(nodes)},
          {"MASTER_ADDR", first_node.substr(0, colon)},
          {"MASTER_PORT", first_node.substr(colon + 1)}};
}

std::string write_script(const Batch& batch, const BatchSweep& sweep,
                         const ScriptOptions& options) {
  const Engine engine = options.engine;
  std::string script = "#!/bin/bash\n";
  if (engine == Engine::kSbatch) script += directives(batch, sweep, options.job_name);
  script += fmt::format("# Sweep {}. `partune batch` writes this file anew for each run.\nset -e\n",
                        sweep.name);
  if (engine == Engine::kSbatch) script += end_time_line(sweep);
  const BatchSweepFiles files(batch, sweep);
  const bool in_pod = engine == Engine::kKubernetes;
  if (in_pod) script += pod_log_lines(files);
  script += fmt::format("cd {}\n", shell_quote(batch.work_dir.string()));
  if (in_pod && sweep.is_tune) {
    const std::string first_node =
        sweep.nodes > 1 ? first_pod_endpoint(kubernetes_job_name(batch, sweep)) : kOnlyThisNode;
    script += export_lines(placement_variables(sweep.nodes, first_node)) +
              "export NODE_RANK=$JOB_COMPLETION_INDEX\n";
  }
  for (const std::string& line : sweep.setup) script += line + "\n";
  script += export_lines(sweep.env);
  const bool under_srun = engine == Engine::kSbatch || engine == Engine::kSrun;
  if (under_srun) script += kMakeToken;
  const std::string warm_starts = warm_start_lines(batch, sweep);

  std::vector<std::string> words = launch_words(sweep, files.tuner_file(), engine);
  if (options.allow_changes) words.emplace_back("--allow_changes");
  if (in_pod) words.front() = pod_program(sweep);
  const std::string launch = fmt::format("{} {}{}{}\\\n  {}", shell_join(words),
                                         in_pod && !sweep.is_tune ? pod_flags(batch, sweep) : "",
                                         warm_starts.empty() ? "" : "\"${warm[@]}\" ",
                                         sweep.is_tune ? "-- " : "", shell_join(sweep.command));
  if (in_pod) return script + warm_starts + launch + kPassOnTerm + "\n";
  return script + warm_starts + "exec " + (under_srun ? srun_line(sweep) : "") + launch + "\n";
}

std::optional<int> run_here(const BatchSweepFiles& files, Engine engine,
                            launcher::SignalQueue& signals) {
  const launcher::Descriptor log = launcher::open_log(files.log(), false);
  launcher::LogTail tail(files.log(), fs::file_size(files.log()));
  const launcher::Program program{"/bin/bash",
                                  {"/bin/bash", files.script()},
                                  launcher::assignments(launcher::current_environment()),
                                  log.get()};
  launcher::ProcessTree tree({&program, 1}, kLeftoverGraceS);
  std::optional<int> first_signal;
  while (!tree.finished()) {
    signals.wait(std::array{tree.event_fd()}, kPollS);
    std::optional<int> signal = signals.take();
    if (!signal && !first_signal && fs::exists(cancel_request(files.folder.parent_path())))
      signal = SIGTERM;
    if (signal) {
      // srun hands USR1 to its tasks, but answers TERM by killing them.
      tree.order({.signal = engine == Engine::kSrun && !first_signal ? SIGUSR1 : SIGTERM});
      first_signal = first_signal.value_or(*signal);
    }
    tree.poll();
    tail.read([](std::string_view bytes) { launcher::write_all(STDERR_FILENO, bytes); });
  }
  return first_signal;
}

}  // namespace partune::tuner
