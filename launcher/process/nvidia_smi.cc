#include "launcher/process/nvidia_smi.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "launcher/deadline.h"
#include "launcher/process/process_tree.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr double kTimeLimitS = 5;
constexpr std::size_t kMaxOutputBytes = 1 << 18;

Descriptor file_in_memory() {
#ifdef MFD_CLOEXEC  // glibc 2.27, Linux 3.17
  if (Descriptor file{memfd_create("nvidia-smi", MFD_CLOEXEC)}) return file;
#endif
  std::string path = "/dev/shm/partune-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

std::optional<std::string> output_of(Program program, const Event& cancelled) {
  const Descriptor output = file_in_memory();
  if (!output || cancelled.wait(0)) return std::nullopt;
  program.output_fd = output.get();
  ProcessTree tree({&program, 1}, 0);
  const Deadline deadline(kTimeLimitS);
  std::vector<WorkerExit> exits;
  while ((exits = tree.poll()).empty()) {
    if (deadline.passed() || cancelled.wait(0)) return std::nullopt;
    std::array<pollfd, 2> watched{{{tree.event_fd(), POLLIN, 0}, {cancelled.fd(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout_ms());
  }
  if (exits.front().code != 0) return std::nullopt;
  std::string text(kMaxOutputBytes, '\0');
  text.resize(std::max<ssize_t>(pread(output.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

NvidiaSmi::NvidiaSmi(std::vector<std::string> labels) : labels_(std::move(labels)) {
  const Environment environment = current_environment();
  environment_ = assignments(environment);
  path_ = find_program("nvidia-smi", lookup(environment, "PATH"));
}

std::optional<NvidiaSmi::Rows> NvidiaSmi::query_gpus(const std::string& fields) const {
  return query("--query-gpu=", fields);
}

std::optional<NvidiaSmi::Rows> NvidiaSmi::query_processes(const std::string& fields) const {
  return query("--query-compute-apps=", fields);
}

std::optional<NvidiaSmi::Rows> NvidiaSmi::query(const std::string& flag,
                                                const std::string& fields) const {
  if (!path_) return std::nullopt;
  Program program{*path_, {*path_, flag + fields, "--format=csv,noheader,nounits"}, environment_};
  if (!labels_.empty()) program.argv.push_back("--id=" + join(labels_));
  const std::optional<std::string> output = output_of(std::move(program), cancelled_);
  if (!output) return std::nullopt;
  const std::size_t columns = split(fields).size();
  Rows rows;
  for (const std::string& line : split(*output, '\n')) {
    std::vector<std::string> cells = split(line);
    if (cells.size() == columns) rows.push_back(std::move(cells));  // others are warnings
  }
  return rows;
}

}  // namespace partune::launcher
