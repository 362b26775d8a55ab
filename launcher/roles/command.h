// What every worker has in common, whatever its role.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/options.h"
#include "launcher/process/job.h"

namespace partune::launcher {

// What the workers of one node pass to the script.
struct NodeCommand {
  std::vector<std::string> script_args;
  Environment env;
};

// When given, it replaces options.script_args.
using CommandForNode = std::function<NodeCommand(int node)>;

// The words after "#!", as the kernel splits them.
std::vector<std::string> named_interpreter(const std::string& script);

// Throws UsageError if the script or its interpreter is missing.
void check_script(const LaunchOptions& options);

std::filesystem::path log_folder(const LaunchOptions& options);  // absolute

// What follows "workerlog.": the index, with the node if several write to the folder.
std::string log_suffix(const Cluster& cluster, std::size_t node, std::size_t index);

std::filesystem::path gloo_folder(const LaunchOptions& options);  // a temporary one; not created
Environment gloo_variables(const LaunchOptions& options);

// A worker of that node with its command, and no role yet.
Worker node_worker(const LaunchOptions& options, int node, const CommandForNode& command);

// Puts --local_rank=N before the script's arguments.
void pass_local_rank(Worker& worker, const LaunchOptions& options);

// Gives it its files in the log directory, and its role's variables with the common ones.
Worker with_role(Worker worker, const LaunchOptions& options, const std::string& log_name,
                 const std::string& env_log_suffix, const Environment& variables);

}  // namespace partune::launcher
