#include "launcher/roles/command.h"

#include <fmt/core.h>

#include <fstream>

#include "launcher/confine/job_sight.h"
#include "launcher/process/spawn.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

namespace fs = std::filesystem;

bool is_file(const std::string& path) { return job_sees(path) && !job_sees_folder(path); }

std::optional<std::string> on_path(const std::string& name, const Environment& environment) {
  return find_program(name, lookup(environment, "PATH"));
}

// The words that go before the script's arguments.
std::vector<std::string> script_words(const LaunchOptions& options) {
  const std::string& script = options.script;
  const TorchrunOptions& torchrun = options.torchrun;
  if (!torchrun.no_python &&
      (options.script_is_module || torchrun.run_path || script.ends_with(".py"))) {
    std::vector<std::string> words{options.python, "-u"};
    if (lookup(options.environment, "WITH_COVERAGE") == "ON") {
      words.insert(words.end(), {"-m", "coverage", "run", "--branch", "-p"});
    }
    if (options.script_is_module) words.emplace_back("-m");
    words.push_back(script);
    return words;
  }
  if (script.ends_with(".pyxes")) return {options.python, script};
  const bool runnable = on_path(script, options.environment).has_value();
  if (!is_file(script) || (runnable && !script.ends_with(".sh"))) return {script};

  std::vector<std::string> words = named_interpreter(script);
  const std::string path = script.find('/') == std::string::npos ? "./" + script : script;
  if (words.empty() && script.ends_with(".sh")) {
    words = {on_path("bash", options.environment) ? "bash" : "sh"};
  } else if (find_program(path, {})) {
    return {path};
  } else if (words.empty() && (options.legacy || (torchrun.in_use && !torchrun.no_python))) {
    return {options.python, "-u", script};
  }
  words.push_back(path);
  return words;
}

}  // namespace

std::vector<std::string> named_interpreter(const std::string& script) {
  std::string line(256, '\0');
  std::ifstream(as_job_sees(script)).read(line.data(), std::ssize(line));
  if (!line.starts_with("#!")) return {};
  const std::string_view words =
      trim(std::string_view(line.c_str() + 2).substr(0, line.find('\n') - 2));
  const std::size_t space = words.find_first_of(" \t");
  if (space == std::string_view::npos) return split(words);
  return {std::string(words.substr(0, space)), std::string(trim(words.substr(space)))};
}

void check_script(const LaunchOptions& options) {
  const std::string program = script_words(options).front();
  const bool interpreted = program == options.python && program != options.script;
  if (interpreted && !options.script_is_module && !is_file(options.script)) {
    throw UsageError(fmt::format("there is no script {} (looked from {})", options.script,
                                 fs::current_path().string()));
  }
  if (on_path(program, options.environment)) return;
  if (interpreted) {
    throw UsageError(fmt::format("cannot run {}; name the interpreter with --python", program));
  }
  throw UsageError(fmt::format(
      is_file(program) ? fmt::runtime("{0} is not executable; run `chmod +x {0}`")
                       : fmt::runtime("there is no script or program {0}, here or on PATH"),
      program));
}

fs::path log_folder(const LaunchOptions& options) {
  const fs::path folder = fs::absolute(options.log_dir).lexically_normal();
  return folder.has_filename() ? folder : folder.parent_path();
}

std::string log_suffix(const Cluster& cluster, std::size_t node, std::size_t index) {
  const bool shared = cluster.shares_log_dir || cluster.source == Cluster::Source::kSimulated;
  return shared ? fmt::format("n{}.c{}", node, index) : std::to_string(index);
}

fs::path gloo_folder(const LaunchOptions& options) {
  const std::string parent = lookup(options.environment, "TMPDIR").value_or("");
  return fs::path(parent.empty() ? "/tmp" : parent) / ("partune-gloo-" + options.pod_name);
}

Environment gloo_variables(const LaunchOptions& options) {
  return {{"PADDLE_WITH_GLOO", options.ps.with_gloo},
          {"PADDLE_GLOO_RENDEZVOUS", "3"},
          {"PADDLE_GLOO_FS_PATH", gloo_folder(options)}};
}

Worker node_worker(const LaunchOptions& options, int node, const CommandForNode& command) {
  NodeCommand own = command ? command(node) : NodeCommand{options.script_args};
  Worker worker{.argv = script_words(options), .env = std::move(own.env), .node = node};
  worker.argv.insert(worker.argv.end(), own.script_args.begin(), own.script_args.end());
  return worker;
}

void pass_local_rank(Worker& worker, const LaunchOptions& options) {
  worker.argv.insert(
      worker.argv.begin() + std::ssize(script_words(options)),
      fmt::format("--local{}rank={}", options.torchrun.in_place_of == kLikeTorchLaunch ? "-" : "_",
                  worker.local_rank));
}

Worker with_role(Worker worker, const LaunchOptions& options, const std::string& log_name,
                 const std::string& env_log_suffix, const Environment& variables) {
  const fs::path folder = log_folder(options);
  worker.log = folder / log_name;
  Environment& env = worker.env;  // insert() keeps what the caller has set
  env.insert(variables.begin(), variables.end());
  env.insert(options.common_variables.begin(), options.common_variables.end());
  if (options.legacy) return worker;

  worker.env_log = folder / ("envlog." + env_log_suffix);
  env.insert({{"POD_NAME", options.pod_name}, {"PADDLE_LOG_DIR", folder}});
  if (const auto id = lookup(variables, "PADDLE_TRAINER_ID")) {
    env["PADDLE_BACKUP_ENV_PATH"] = folder / fmt::format("backup_env.{}.json", *id);
  }
  return worker;
}

}  // namespace partune::launcher
