#include "tuner/spec/estimator.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <array>
#include <cmath>
#include <cstdio>

#include "search/space/rules.h"
#include "tuner/input_error.h"
#include "tuner/spec/spelling.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

using search::Config;

std::string tool_command(const MemoryEstimator& estimator, const Config& config) {
  std::vector<std::string> words{estimator.tool};
  for (const char* key :
       {"dp_degree", "mp_degree", "pp_degree", "vpp_degree", "sharding_degree", "sharding_stage",
        "use_recompute", "micro_batch_size", "recompute_granularity"}) {
    words.insert(words.end(), {std::string("--") + key, search::to_text(config.get(key))});
  }
  // A tool written for Paddle would refuse these, so they are passed only where they are searched.
  for (const search::Dimension& row : search::dimensions()) {
    if (row.standard || !config.has(row.dim)) continue;
    words.insert(words.end(), {fmt::format("--{}", row.key), search::to_text(config.get(row.key))});
  }
  words.insert(words.end(), estimator.model_args.begin(), estimator.model_args.end());
  return shell_join(words);
}

double run_tool(const std::string& command) {
  // Paddle runs `python`, which many systems lack.
  const std::string line =
      "exec \"$(command -v python || echo python3)\" -- " + command + " </dev/null";
  std::FILE* pipe = popen(line.c_str(), "re");
  if (pipe == nullptr) throw InputError("cannot start memory_estimation_tool: " + command);
  std::array<char, 4096> block;
  const std::string output(block.data(), std::fread(block.data(), 1, block.size(), pipe));
  const int status = pclose(pipe);
  const std::optional<double> mib = parse_number(output);
  if (status == 0 && mib && *mib >= 0) return std::floor(*mib);
  constexpr std::size_t kLongestExcerpt = 200;
  throw InputError(fmt::format(
      "memory_estimation_tool must print one number, in MiB, and exit with 0; but `python {}` "
      "printed \"{}\" and {} {}",
      command, trimmed(output).substr(0, kLongestExcerpt),
      WIFSIGNALED(status) ? "was ended by signal" : "exited with",
      WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)));
}

}  // namespace

void apply_estimator(const MemoryEstimator& estimator, Plan& plan) {
  if (!std::filesystem::exists(estimator.tool)) {
    throw InputError(
        fmt::format("memory_estimation_tool is {}, which does not exist", estimator.tool.string()));
  }
  std::map<std::string, double> answers;  // candidates may differ only in what the tool is not told
  const auto is_too_large = [&](const Config& config) {
    const auto [answer, is_new] = answers.try_emplace(tool_command(estimator, config));
    if (is_new) answer->second = run_tool(answer->first);
    plan.estimated_memory_mib[config.identity()] = answer->second;
    return answer->second > estimator.limit_mib;
  };
  std::erase_if(plan.problem.candidates, [&](const Config& config) {
    if (!is_too_large(config)) return false;
    const std::string rule(search::kEstimatedTooLarge);
    ++plan.ruled_out[rule];
    plan.dropped.push_back(
        {config, rule,
         fmt::format("memory_estimation_tool expects {} MiB, over the limit of {}",
                     plan.estimated_memory_mib[config.identity()], estimator.limit_mib)});
    return true;
  });
  // Only guided draws on these, and each question costs a start of Python.
  if (plan.problem.options.algorithm != "guided") plan.problem.reprieved.clear();
  std::erase_if(plan.problem.reprieved, is_too_large);
}

}  // namespace partune::tuner
