// The launcher's command line, after the environment has had its say.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace partune::launcher {

// Bad flags or variables, found before anything ran.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Environment = std::map<std::string, std::string>;
Environment current_environment();

// A flag that the caller adds to the launcher's own.
struct ExtraFlag {
  std::string name;        // without dashes
  std::string value_name;  // empty for a switch
  std::string help;
};

struct LaunchOptions {
  std::string script;
  std::vector<std::string> script_args;
  std::string python;
  std::string log_dir = "log";
  std::string job_id = "default";
  bool log_overwrite = false;
  bool dry_run = false;
  int simulate_nodes = 0;  // 0: off
  double stop_grace_s = 30;
  Environment environment;  // what workers inherit

  // Every value given for each ExtraFlag that occurred; a switch has one empty value.
  std::map<std::string, std::vector<std::string>> extra;
};

// Nothing if the arguments asked for help, which has then been printed. Throws UsageError.
std::optional<LaunchOptions> parse_launch_options(std::span<const std::string> args,
                                                  std::span<const ExtraFlag> extra_flags,
                                                  Environment environment);

}  // namespace partune::launcher
