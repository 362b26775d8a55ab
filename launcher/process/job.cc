#include "launcher/process/job.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "launcher/confine/file_view.h"
#include "launcher/log.h"
#include "launcher/process/process_tree.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr double kLeftoverGraceS = 3;
constexpr int kDefaultEnvLimit = 48000;

void write_private(const std::filesystem::path& path, bool truncate, std::string_view text) {
  // ext4 flushes a file that was truncated and rewritten as it is closed, but not a new one.
  if (truncate) unlink(path.c_str());
  // A script may pack up its whole folder, with these files in it.
  if (!write_all(open_log(path, truncate, Readers::kOwner).get(), filtered(text))) {
    throw_errno("cannot write " + path.string());
  }
}

// Paddle reads from the backup file the lists that would be too long for exec.
void back_up(Environment& environment, const std::string& path) {
  nlohmann::json backup(environment);
  backup.erase("PADDLE_BACKUP_ENV_PATH");
  write_private(path, true, backup.dump(4, ' ', true, nlohmann::json::error_handler_t::replace));
  const int limit =
      to_int(lookup(environment, "PADDLE_ENV_LIMIT_LEN").value_or("")).value_or(kDefaultEnvLimit);
  for (const char* name : {"PADDLE_TRAINER_ENDPOINTS", "TRAINER_IP_PORT_LIST"}) {
    if (std::ssize(lookup(environment, name).value_or("")) >= limit) environment.erase(name);
  }
}

Program prepare(const Worker& worker, const LaunchOptions& options, const FileView* view,
                int output_fd) {
  Environment environment = options.environment;
  overlay(environment, worker.env);
  if (!worker.env_log.empty()) {
    write_private(worker.env_log, options.log_overwrite,
                  join(assignments(environment), "\n") + "\n");
  }
  if (const auto path = lookup(worker.env, "PADDLE_BACKUP_ENV_PATH")) back_up(environment, *path);
  if (view != nullptr) view->add_variables(environment);
  std::vector<std::string> argv = options.wrapper;
  argv.insert(argv.end(), worker.argv.begin(), worker.argv.end());
  const std::string& name = argv.at(0);
  // A name that is not on PATH must not fall to a file in the working directory.
  const std::string unfound = name.find('/') == std::string::npos ? "" : name;
  return {.executable = find_program(name, lookup(environment, "PATH")).value_or(unfound),
          .argv = argv,
          .environment = assignments(environment),
          .output_fd = output_fd};
}

}  // namespace

double driver_wait_s(const Environment& environment) {
  constexpr double kDefaultS = 90;
  const double given_s =
      to_double(lookup(environment, "PARTUNE_DRIVER_WAIT").value_or("")).value_or(0);
  return given_s > 0 ? given_s : kDefaultS;
}

struct Job::State {
  std::vector<std::shared_ptr<const void>> port_claims;
  std::optional<ProcessTree> tree;
};

Job::Job(std::span<const Worker> workers, const LaunchOptions& options, const Tracing& tracing,
         Leftovers leftovers)
    : state_(std::make_unique<State>()) {
  std::vector<Descriptor> logs;
  std::vector<Program> programs;
  for (const Worker& worker : workers) {
    logs.push_back(open_log(worker.log, options.log_overwrite));
    programs.push_back(prepare(worker, options, tracing.view, logs.back().get()));
    if (!worker.error_log.empty()) {
      logs.push_back(open_log(worker.error_log, options.log_overwrite));
      programs.back().error_fd = logs.back().get();
    }
    state_->port_claims.push_back(worker.port_claims);
  }
  const double grace_s = std::min(options.stop_grace_s, kLeftoverGraceS);
  state_->tree.emplace(programs, leftovers == Leftovers::kStopped ? grace_s : kAwaitLeftovers,
                       tracing, driver_wait_s(options.environment));
}

Job::~Job() = default;

int Job::event_fd() const { return state_->tree->event_fd(); }
std::vector<WorkerExit> Job::poll() { return state_->tree->poll(); }

std::optional<Call> Job::held_call() {
  const std::vector<Held> held = state_->tree->take_held();
  return held.empty() ? std::nullopt : std::optional(call_of(held.front()));
}

void Job::stop(double grace_s) { state_->tree->order({.grace_s = grace_s}); }

void Job::wind_down(double grace_s) {
  state_->tree->order({.grace_s = grace_s, .spares_detached = true});
}

const std::vector<Leftover>& Job::leftovers() const { return state_->tree->leftovers(); }

std::string Job::stuck() const {
  std::vector<std::string> names;
  for (const Leftover& each : leftovers()) {
    if (each.is_stuck) names.push_back(fmt::format("{} (pid {})", each.name, each.pid));
  }
  if (names.empty()) return "";
  return fmt::format(
      "SIGKILL did not end {}, probably stuck in a device's driver or a file system. The device "
      "may "
      "need a reset; PARTUNE_DRIVER_WAIT gives such a process more seconds",
      join(names, ", "));
}

void Job::send_signal(int signal) { state_->tree->order({.signal = signal}); }
bool Job::finished() const { return state_->tree->finished(); }
std::vector<pid_t> Job::process_ids() const { return state_->tree->process_ids(); }

}  // namespace partune::launcher
