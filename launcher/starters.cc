#include "launcher/starters.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "launcher/confine/job_sight.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Kind = Starter::Kind;

struct KnownStarter {
  std::string_view name;
  Kind kind;
  std::string_view subcommands;  // one of which must follow, if there are any
};

constexpr std::string_view kSwiftCommands = "sft,pt,rlhf";

constexpr KnownStarter kStarters[] = {
    {"torchrun", Kind::kTorchrun},
    {"torch.distributed.run", Kind::kTorchrun},
    {"torch.distributed.launch", Kind::kTorchLaunch},
    {"paddle.distributed.launch", Kind::kPaddle},
    {"paddle.distributed.fleet.launch", Kind::kPaddle},
    {"fleetrun", Kind::kPaddle},
    {"partune", Kind::kPaddle, "launch"},
    {"accelerate", Kind::kAccelerate, "launch"},
    {"accelerate-launch", Kind::kAccelerate},
    {"accelerate.commands.launch", Kind::kAccelerate},
    {"accelerate.commands.accelerate_cli", Kind::kAccelerate, "launch"},
    {"deepspeed", Kind::kDeepspeed},
    {"deepspeed.launcher.runner", Kind::kDeepspeed},
    {"llamafactory-cli", Kind::kTool, "train"},
    {"lmf", Kind::kTool, "train"},
    {"llamafactory.cli", Kind::kTool, "train"},
    {"swift", Kind::kTool, kSwiftCommands},
    {"megatron", Kind::kTool, kSwiftCommands},
    {"axolotl", Kind::kTool, "train"},
    {"paddleformers-cli", Kind::kTool, "train"},
    {"trl", Kind::kTool, "sft,dpo,grpo,kto,reward,rloo"},
    {"srun", Kind::kRemote},
    {"sbatch", Kind::kRemote},
    {"salloc", Kind::kRemote},
    {"qsub", Kind::kRemote},
    {"bsub", Kind::kRemote},
    {"jsrun", Kind::kRemote},
    {"mpirun", Kind::kRemote},
    {"mpiexec", Kind::kRemote},
    {"horovodrun", Kind::kRemote},
    {"ssh", Kind::kRemote},
    {"pdsh", Kind::kRemote},
    {"clush", Kind::kRemote},
    {"docker", Kind::kRemote, "run,exec,compose,start"},
    {"podman", Kind::kRemote, "run,exec,compose,start"},
    {"singularity", Kind::kRemote, "run,exec"},
    {"apptainer", Kind::kRemote, "run,exec"},
    {"enroot", Kind::kRemote, "start,exec"},
    {"kubectl", Kind::kRemote, "apply,create,exec,run"},
    {"ray", Kind::kRemote, "job,submit"},
};

Starter known_starter(std::span<const std::string> words, std::size_t at) {
  if (at >= words.size()) return {};
  const auto* known = std::ranges::find(kStarters, file_name(words[at]), &KnownStarter::name);
  if (known == std::end(kStarters)) return {};
  Starter starter{known->kind, std::string(known->name), at, at + 1};
  if (known->subcommands.empty()) return starter;
  // Docker and its like take flags of their own first.
  const auto rest = words.subspan(at + 1);
  const auto subcommand = std::ranges::find_first_of(rest, split(known->subcommands));
  if (subcommand == rest.end() || (subcommand != rest.begin() && known->kind != Kind::kRemote))
    return {};
  starter.name += " " + *subcommand;
  starter.arguments += subcommand - rest.begin() + 1;
  return starter;
}

Starter run_by_python(std::span<const std::string> words) {
  std::size_t at = 1;
  bool is_module = false;
  for (; at < words.size() && words[at].starts_with('-') && !is_module; ++at) {
    const std::string& option = words[at];
    if (option == "-W" || option == "-X") {
      ++at;
    } else if (!option.starts_with("-W") && !option.starts_with("-X")) {
      if (option == "-" || option.ends_with('c')) return {};
      is_module = option.ends_with('m');
    }
  }
  if (at >= words.size()) return {};
  Starter starter = known_starter(words, at);
  if (starter.kind == Kind::kOther) starter = {Kind::kPython, "python", at, at + 1};
  starter.is_module = is_module;
  return starter;
}

}  // namespace

bool is_python(std::string_view program) {
  const std::string name = file_name(program);
  return name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == name.npos;
}

bool is_shell(std::string_view program) {
  return is_listed(file_name(program), "bash,sh,dash,zsh,ksh");
}

Starter starter_of(std::span<const std::string> words) {
  if (words.empty()) return {};
  if (is_python(words.front())) return run_by_python(words);
  return known_starter(words, is_shell(words.front()) ? 1 : 0);
}

std::optional<StarterLine> find_starter_line(std::string_view script_text) {
  std::istringstream lines{std::string(script_text)};
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::string bare = line.substr(0, line.find('#'));
    std::ranges::replace_if(
        bare,
        [](char letter) { return std::string_view("\t\"'`();").find(letter) != std::string::npos; },
        ' ');
    const std::vector<std::string> words = split(bare, ' ');
    for (std::size_t at = 0; at < words.size(); ++at) {
      if (is_listed(words[at], "echo,install,import,which,-v,cd")) break;
      const bool is_a_value = at > 0 && words[at - 1].starts_with("--") && words[at] == "deepspeed";
      const Starter starter = known_starter(words, at);
      if (starter.starts_workers() && !is_a_value)
        return StarterLine{starter, number, std::string(trim(line))};
    }
  }
  return std::nullopt;
}

std::optional<std::string> read_shell_script(const std::string& path) {
  constexpr std::size_t kMostScriptBytes = 1 << 18;
  if (!job_sees_file(path)) return std::nullopt;
  std::string text(kMostScriptBytes, '\0');
  text.resize(std::ifstream(as_job_sees(path)).read(text.data(), std::ssize(text)).gcount());
  const bool names_shell =
      text.starts_with("#!") &&
      std::ranges::any_of(split(text.substr(2, text.find('\n') - 2), ' '), is_shell);
  return names_shell || path.ends_with(".sh") ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace partune::launcher
