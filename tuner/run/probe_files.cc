#include "tuner/run/probe_files.h"

#include <fmt/core.h>

#include <fstream>

#include "tuner/text/builtin.h"

namespace partune::tuner {
namespace {

std::filesystem::path probe_folder(const NodeJob& job) {
  return std::filesystem::absolute(job.share.options.log_dir) / "probe";
}

}  // namespace

std::filesystem::path probe_output(const NodeJob& job, int rank) {
  return probe_folder(job) / fmt::format("steps.{}.jsonl", rank);
}

std::vector<launcher::Worker> with_probe(std::vector<launcher::Worker> workers,
                                         const NodeJob& job) {
  const std::filesystem::path folder = probe_folder(job);
  // PYTHONPATH cannot name a folder with a colon.
  if (workers.empty() || !job.has_probe || folder.native().find(':') != std::string::npos)
    return workers;
  std::filesystem::create_directories(folder);
  for (const BuiltinFile& file : builtin_files()) {
    const std::filesystem::path name = file.name;
    if (name.parent_path() == "python") std::ofstream(folder / name.filename()) << file.content;
  }
  for (launcher::Worker& worker : workers) {
    auto path = launcher::lookup(worker.env, "PYTHONPATH");
    if (!path) path = launcher::lookup(job.share.options.environment, "PYTHONPATH");
    worker.env["PYTHONPATH"] = folder.string() + (path > "" ? ":" + *path : "");
    worker.env["PARTUNE_PROBE"] = probe_output(job, worker.rank);
    if (job.is_rehearsal) worker.env["PARTUNE_REHEARSAL"] = "1";
    if (!job.probe_study.empty()) worker.env["PARTUNE_STUDY"] = job.probe_study;
  }
  return workers;
}

}  // namespace partune::tuner
