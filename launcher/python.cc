#include "launcher/python.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "launcher/confine/job_sight.h"
#include "launcher/process/capture.h"
#include "launcher/process/proc_files.h"
#include "launcher/roles/command.h"
#include "launcher/starters.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

namespace fs = std::filesystem;
using Facts = std::set<std::string>;

constexpr double kAnswerLimitS = 60;  // importing Paddle from a network disk is slow
constexpr std::size_t kScriptHeadBytes = 1 << 16;
constexpr std::string_view kFactMark = "partune-fact ";

// Imports neither package. Workers do not have the working folder on their path.
constexpr char kListPackages[] = R"(
import sys
sys.path[:] = filter(None, sys.path)
from importlib.util import find_spec
found = {name: getattr(find_spec(name), "origin", None) for name in ("paddle", "torch")}
for name in filter(found.get, found): print("\npartune-fact", name)
)";

// The import takes seconds, so a build that names its CUDA is spared it.
constexpr char kAskPaddle[] = R"(
import os, re
if found["paddle"]:
    version = os.path.join(os.path.dirname(found["paddle"]), "version", "__init__.py")
    if not (os.path.exists(version) and re.search(r"cuda_version *= *'\d", open(version).read())):
        import paddle
        if not (paddle.is_compiled_with_cuda() or paddle.is_compiled_with_rocm()
                or paddle.is_compiled_with_xpu() or paddle.device.get_all_custom_device_type()):
            print("\npartune-fact cpu_paddle")
)";

struct Habits {
  const char* package;
  const char* usual_python;
  const char* launcher;  // a script whose first line names its Python
};

const Habits& habits_of(Framework framework) {
  static const Habits kPaddle{"paddle", "python", "fleetrun"};
  static const Habits kTorch{"torch", "python3", "torchrun"};
  return framework == Framework::kTorch ? kTorch : kPaddle;
}

std::optional<std::string> path_of(const std::string& program, const Environment& environment) {
  return find_program(program, lookup(environment, "PATH"));
}

// An interpreter that fails or hangs has no facts.
Facts ask(const std::string& python, const std::string& code, const Environment& environment) {
  const std::optional<std::string> path = path_of(python, environment);
  if (!path) return {};
  const std::optional<Captured> answer =
      capture({*path, {*path, "-B", "-c", code}, assignments(environment)}, kAnswerLimitS);
  Facts facts;
  for (const std::string& line : split(answer ? answer->output : "", '\n')) {
    if (line.starts_with(kFactMark)) facts.insert(line.substr(kFactMark.size()));
  }
  return facts;
}

// A virtual environment's python is a link to the system's, so the folder counts too.
bool is_same_python(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return fs::equivalent(one, other, absent) &&
         fs::equivalent(one.parent_path(), other.parent_path(), absent);
}

// Those that exist, each under the first of its names.
std::vector<std::string> distinct_pythons(const std::vector<std::string>& names,
                                          const Environment& environment) {
  std::vector<std::string> distinct;
  for (const std::string& name : names) {
    const std::optional<std::string> path = path_of(name, environment);
    const auto is_same = [&](const std::string& earlier) {
      return is_same_python(*path, path_of(earlier, environment).value_or(""));
    };
    if (path && std::ranges::none_of(distinct, is_same)) distinct.push_back(name);
  }
  return distinct;
}

std::optional<std::string> python_of_script(const char* name, const Environment& environment) {
  const std::optional<std::string> script = path_of(name, environment);
  if (!script) return std::nullopt;
  const std::vector<std::string> words = named_interpreter(*script);
  const auto python = std::ranges::find_if(words, is_python);
  return python == words.end() ? std::nullopt : std::optional(*python);
}

// A prefix, since paddlenlp and torchvision tell as much.
Framework framework_of_module(std::string_view module) {
  return module.starts_with("paddle")  ? Framework::kPaddle
         : module.starts_with("torch") ? Framework::kTorch
                                       : Framework::kUnknown;
}

}  // namespace

Framework framework_of(const LaunchOptions& options) {
  if (options.torchrun.in_use) return Framework::kTorch;
  if (options.script_is_module) return framework_of_module(options.script);
  if (!options.script.ends_with(".py") || !job_sees_file(options.script))
    return Framework::kUnknown;
  std::set<Framework> imported;
  for (const std::string& line :
       split(start_of_file(as_job_sees(options.script), kScriptHeadBytes), '\n')) {
    if (!line.starts_with("import ") && !line.starts_with("from ")) continue;
    for (const std::string& module : split(line.substr(line.find(' '))))
      imported.insert(framework_of_module(module));
  }
  imported.erase(Framework::kUnknown);
  return imported.size() == 1 ? *imported.begin() : Framework::kUnknown;
}

std::string default_python(const Environment& environment, Framework framework) {
  const Habits& habits = habits_of(framework);
  std::vector<std::string> names{"python3", "python"};
  // An installed launcher says nothing of a job that may be another framework's.
  if (framework != Framework::kUnknown) {
    if (const auto python = python_of_script(habits.launcher, environment))
      names.push_back(*python);
  }
  names = distinct_pythons(names, environment);
  if (names.size() < 2) return names.empty() ? "python3" : names.front();

  std::map<std::string, Facts> answers;
  const auto has = [&](const std::string& python, const char* package) {
    if (!answers.contains(python)) answers[python] = ask(python, kListPackages, environment);
    return answers[python].contains(package);
  };
  std::vector<std::string> by_habit = names;
  std::ranges::stable_partition(
      by_habit, [&](const std::string& name) { return name == habits.usual_python; });
  for (const std::string& name : by_habit) {
    if (has(name, habits.package)) return name;
  }
  if (framework == Framework::kUnknown) {
    for (const std::string& name : names) {
      if (has(name, "torch")) return name;
    }
  }
  return names.front();
}

CpuPaddle runs_cpu_paddle(const LaunchOptions& options) {
  const Framework framework = framework_of(options);
  if (framework == Framework::kTorch) return CpuPaddle::kNo;
  const Facts facts =
      ask(options.python, std::string(kListPackages) + kAskPaddle, options.environment);
  if (!facts.contains("cpu_paddle")) return CpuPaddle::kNo;
  return framework == Framework::kPaddle || !facts.contains("torch") ? CpuPaddle::kYes
                                                                     : CpuPaddle::kPerhaps;
}

}  // namespace partune::launcher
