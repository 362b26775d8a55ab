#include "launcher/devices/local_machine.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "launcher/log.h"
#include "launcher/process/job.h"
#include "launcher/text.h"

namespace partune::launcher {

struct ToolRecord {
  void warn_once(const std::string& topic, const std::string& message) {
    const std::lock_guard lock(mutex);
    if (topics.insert(topic).second) log_warning(message);
  }

  std::atomic<bool> has_hung = false;
  std::mutex mutex;                                         // guards the rest
  std::map<std::vector<std::string>, std::string> answers;  // by arguments
  std::set<std::string> topics;
};

std::optional<Captured> DeviceTool::run(const std::vector<std::string>& args,
                                        const Event& cancelled) const {
  Program program{path, {path}, assignments(environment)};
  program.argv.insert(program.argv.end(), args.begin(), args.end());
  const std::string name = std::filesystem::path(path).filename();
  const double wait_s = driver_wait_s(environment);
  const auto say_why_waiting = [&] {
    record->warn_once("slow", fmt::format("{} is slow to answer, so partune waits up to {:g} s for "
                                          "it (PARTUNE_DRIVER_WAIT){}",
                                          name, wait_s,
                                          name == "nvidia-smi"
                                              ? "; the driver's persistence mode usually cures this"
                                              : ""));
  };
  std::optional<Captured> answer =
      capture(std::move(program), record->has_hung ? std::min(wait_s, kSlowAnswerS) : wait_s,
              cancelled, say_why_waiting);
  if (!cancelled.wait(0)) record->has_hung = !answer;
  return answer;
}

std::string DeviceTool::output(const std::vector<std::string>& args, const Event& cancelled) const {
  std::optional<Captured> answer = run(args, cancelled);
  return answer && answer->code == 0 ? std::move(answer->output) : "";
}

std::string DeviceTool::lasting_output(const std::vector<std::string>& args,
                                       const Event& cancelled) const {
  std::unique_lock lock(record->mutex);
  if (const auto kept = record->answers.find(args); kept != record->answers.end())
    return kept->second;
  lock.unlock();
  std::string answer = output(args, cancelled);
  lock.lock();
  if (!answer.empty()) record->answers.emplace(args, answer);
  return answer;
}

LocalMachine::LocalMachine(Environment variables, std::filesystem::path root_folder)
    : environment(std::move(variables)),
      root(std::move(root_folder)),
      record_(std::make_shared<ToolRecord>()) {}

std::string LocalMachine::variable(const std::string& name) const {
  return lookup(environment, name).value_or("");
}

std::optional<DeviceTool> LocalMachine::tool(const std::string& name) const {
  const std::optional<std::string> path = find_program(name, lookup(environment, "PATH"));
  if (!path) return std::nullopt;
  return DeviceTool{*path, environment, record_};
}

bool LocalMachine::has(const std::string& path) const {
  std::error_code absent;
  return std::filesystem::exists(root / path, absent);
}

// A driver hands over the whole of such a file, at most a page, in one read.
std::string LocalMachine::text(const std::string& path) const {
  const Descriptor file(open((root / path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 4096> page;
  const ssize_t size = file ? read(file.get(), page.data(), page.size()) : 0;
  return std::string(trim(std::string_view(page.data(), std::max<ssize_t>(size, 0))));
}

std::vector<int> LocalMachine::numbered(const std::string& folder, std::string_view stem) const {
  std::vector<int> numbers;
  std::error_code error;  // entries may go while we list them
  for (std::filesystem::directory_iterator entry(root / folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(stem)) continue;
    if (const std::optional<int> number = to_int(name.substr(stem.size())); number >= 0)
      numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

void LocalMachine::warn_once(const std::string& topic, const std::string& message) const {
  record_->warn_once(topic, message);
}

}  // namespace partune::launcher
