#include "launcher/job_files.h"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "launcher/log.h"
#include "launcher/roles/command.h"
#include "launcher/text.h"

namespace partune::launcher {

namespace fs = std::filesystem;

JobFiles::JobFiles(const LaunchOptions& options) : options_(options) {
  try {
    fs::create_directories(log_folder(options));
    if (!options.legacy) node_log_ = open_log(node_log(options.pod_name), false, Readers::kOwner);
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write logs to {}: {}; choose another --log_dir",
                                 options.log_dir, error.code().message()));
  }
  if (node_log_)
    write_all(node_log_.get(), filtered(join(assignments(options.environment), "\n")) + "\n");
}

JobFiles::~JobFiles() {
  std::error_code absent;
  fs::remove_all(gloo_folder(options_), absent);
}

fs::path JobFiles::node_log(const std::string& pod_name) const {
  return log_folder(options_) / fmt::format("{}.{}.log", options_.job_id, pod_name);
}

// Nodes that have met can look for each other's files, and the lowest keeps the usual names. Of
// those that have not, the first to come keeps them.
bool JobFiles::shares_log_dir(const Cluster& cluster, const Worker& first_worker) {
  if (cluster.source == Cluster::Source::kStore) {
    return std::ranges::any_of(std::span(cluster.nodes).first(cluster.self), [&](const Node& node) {
      std::error_code absent;
      return fs::exists(node_log(node.name), absent);
    });
  }
  if (cluster.nodes.size() == 1 || cluster.source == Cluster::Source::kSimulated) return false;
  lock_ = open_log(first_worker.log, false);
  return flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void JobFiles::record(const Cluster& cluster, const std::vector<Worker>& workers) const {
  std::vector<std::string> endpoints;
  std::vector<std::string> peers;
  for (const Node& node : cluster.nodes) {
    endpoints.insert(endpoints.end(), node.endpoints.begin(), node.endpoints.end());
    peers.push_back(fmt::format("{{'name': '{}', 'address': '{}', 'endpoints': '{}'}}", node.name,
                                node.address, join(node.endpoints)));
  }
  if (node_log_) write_all(node_log_.get(), "[" + join(peers, ", ") + "]\n");
  if (options_.legacy && options_.mode == Mode::kCollective) {
    write_all(open_log(log_folder(options_) / "endpoints.log", true).get(),
              "PADDLE_TRAINER_ENDPOINTS: \n" + join(endpoints, "\n") + "\n");
  }
  // Only the current ps mode wants to make the folder itself.
  if (workers.front().env.contains("PADDLE_GLOO_FS_PATH") &&
      (options_.legacy || options_.mode != Mode::kPs)) {
    mkdir(gloo_folder(options_).c_str(), 0700);
  }
}

fs::path JobFiles::gpu_log(const Cluster& cluster) const {
  if (!options_.enable_gpu_log) return {};
  const std::string node = cluster.shares_log_dir ? fmt::format(".n{}", cluster.self) : "";
  return log_folder(options_) / fmt::format("{}{}.gpu.log", options_.job_id, node);
}

}  // namespace partune::launcher
