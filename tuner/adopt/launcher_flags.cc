#include "tuner/adopt/launcher_flags.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

bool LauncherFlags::is_on(const std::string& name) const {
  return to_bool(text(name)).value_or(false);
}

std::string LauncherFlags::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? values.at(name) : otherwise;
}

std::optional<int> LauncherFlags::count(const std::string& name) const {
  if (!has(name) || text(name) == "-1") return std::nullopt;  // how they all say "not set"
  const std::optional<int> number = launcher::to_int(text(name));
  if (number >= 0) return number;
  throw InputError(
      fmt::format("the launcher's {} is \"{}\". Give a whole number", name, text(name)));
}

LauncherFlags read_launcher_flags(std::span<const std::string> words, std::string_view switches,
                                  std::string_view short_flags) {
  LauncherFlags flags;
  while (!words.empty() && words.front().starts_with('-')) {
    const std::string& word = words.front();
    words = words.subspan(1);
    if (word == "--") break;
    const std::size_t equals = word.find('=');
    std::string name = word.substr(0, equals).substr(word.starts_with("--") ? 2 : 1);
    std::ranges::replace(name, '-', '_');
    for (const std::string& entry : launcher::split(short_flags)) {
      if (entry.starts_with(name + "=")) name = entry.substr(2);
    }
    if (equals != std::string::npos) {
      flags.values[name] = word.substr(equals + 1);
    } else if (std::ranges::count(launcher::split(switches), name) > 0) {
      flags.values[name] = "true";
    } else if (words.empty() || words.front().starts_with("--") || words.front().ends_with(".py")) {
      throw InputError(
          fmt::format("the launcher's flag {} has no value, and is no switch that partune knows. "
                      "Give it a value or leave it out",
                      word));
    } else {
      flags.values[name] = words.front();
      words = words.subspan(1);
    }
  }
  flags.command.assign(words.begin(), words.end());
  return flags;
}

void start_as_plain_program(JobCommand& job) {
  job.flags.insert(job.flags.end(), {"--in_place_of", "python"});
  // Each task of a scheduler is a worker. mpirun comes first, since it may run within a Slurm step.
  std::optional<int> tasks;
  for (const char* name :
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}) {
    const std::string counts = launcher::lookup(job.environment, name).value_or("");
    if (!tasks) tasks = launcher::to_int(counts.substr(0, counts.find_first_of("(,")));
  }
  job.flags.insert(job.flags.end(), {"--nproc_per_node", std::to_string(tasks.value_or(1))});
}

std::filesystem::path hugging_face_home(const launcher::Environment& environment) {
  const auto folder = [&](const char* name, const std::filesystem::path& otherwise) {
    const std::string value = launcher::lookup(environment, name).value_or("");
    return value.empty() ? otherwise : std::filesystem::path(value);
  };
  return folder("HF_HOME",
                folder("XDG_CACHE_HOME", folder("HOME", "/") / ".cache") / "huggingface");
}

}  // namespace partune::tuner
