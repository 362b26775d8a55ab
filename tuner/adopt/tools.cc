#include "tuner/adopt/tools.h"

#include <re2/re2.h>

#include <algorithm>

#include "launcher/devices/devices.h"
#include "launcher/text.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using launcher::Call;
using launcher::lookup;

constexpr const char* kForcesLauncher = "FORCE_TORCHRUN";
constexpr const char* kOurYes = "tRUE";

// A tool may call torchrun's code in its own process. Its workers' variables then tell the rest.
void restore_torchrun(const Call& tool, Call& call) {
  launcher::Environment& variables = call.environment;
  if (!variables.contains("TORCHELASTIC_RUN_ID") ||
      tool.environment.contains("TORCHELASTIC_RUN_ID"))
    return;
  const auto value = [&](const char* name) { return lookup(variables, name).value_or("1"); };
  Words words{call.words.front(), "-m", "torch.distributed.run", "--nproc_per_node",
              value("LOCAL_WORLD_SIZE")};
  if (value("GROUP_WORLD_SIZE") == "1") {
    words.emplace_back("--standalone");
  } else {
    words.insert(words.end(),
                 {"--nnodes", value("GROUP_WORLD_SIZE"), "--node_rank", value("GROUP_RANK"),
                  "--master_addr", value("MASTER_ADDR"), "--master_port", value("MASTER_PORT")});
  }
  const launcher::Starter starter = launcher::starter_of(call.words);
  if (starter.is_module) words.emplace_back("-m");
  words.insert(words.end(), call.words.begin() + starter.name_at, call.words.end());
  call.words = std::move(words);
  std::erase_if(variables, [](const auto& each) {
    return RE2::FullMatch(each.first,
                          R"((LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|TORCHELASTIC_\w+)");
  });
}

}  // namespace

bool trains_in_own_process(const Call& tool) {
  const std::string name = launcher::starter_of(tool.words).name;
  if (!name.starts_with("llamafactory") && !name.starts_with("lmf"))
    return RE2::PartialMatch(join(tool.words, " "), "--launcher[ =]python|--no-accelerate");
  const auto is_on = [&](const char* variable) {
    const std::string value = lookup(tool.environment, variable).value_or("");
    return value != kOurYes && launcher::is_listed(to_lower(value), "1,y,true");
  };
  return !is_on(kForcesLauncher) && !is_on("USE_MCA") &&
         (is_on("USE_KT") || launcher::find_devices(tool.environment, {}).visible.size() <= 1);
}

void ask_for_launcher(launcher::Environment& environment) {
  environment.try_emplace(kForcesLauncher, kOurYes);
}

void stop_asking_for_launcher(launcher::Environment& environment) {
  if (lookup(environment, kForcesLauncher) == kOurYes) environment.erase(kForcesLauncher);
}

// It is given some of the tool's arguments, or lies in the tool's package.
bool is_worker_of(const Call& tool, const Call& call) {
  const launcher::Starter own = launcher::starter_of(tool.words);
  const launcher::Starter starter = launcher::starter_of(call.words);
  const std::string package = own.name.substr(0, own.name.find_first_of(" .-"));
  const auto given = std::span(tool.words).subspan(own.arguments);
  return RE2::PartialMatch(call.words[starter.name_at], "(^|/)" + package + "[/.]") ||
         std::ranges::find_first_of(std::span(call.words).subspan(starter.arguments), given) !=
             std::span(call.words).end();
}

JobCommand take_apart_under(const Call& tool, Call call) {
  if (call.words == tool.words) return take_apart(call);
  restore_torchrun(tool, call);
  JobCommand job = take_apart(call);
  const launcher::Starter starter = launcher::starter_of(tool.words);
  const auto arguments = tool.words.begin() + starter.arguments;
  job.launcher = starter.name;
  job.head = as_typed({tool.words.begin(), arguments}, tool);
  job.tool_args = {arguments, tool.words.end()};
  job.tool_environment = tool.environment;
  return job;
}

}  // namespace partune::tuner
