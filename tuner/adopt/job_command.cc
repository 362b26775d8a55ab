#include "tuner/adopt/job_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "launcher/flags.h"
#include "launcher/process/spawn.h"
#include "launcher/python.h"
#include "launcher/roles/command.h"
#include "tuner/adopt/launcher_flags.h"
#include "tuner/invocation/interpreter.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using launcher::Call;
using launcher::Starter;
using Kind = Starter::Kind;

bool is_assignment(const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !name.empty() && name.size() < word.size() &&
         !std::isdigit(static_cast<unsigned char>(name[0])) && std::ranges::all_of(name, is_letter);
}

// Workers get the interpreter that would have run their launcher.
std::string interpreter_of(const Call& call, const Starter& starter) {
  if (launcher::is_python(call.words.front())) return call.words.front();
  const auto program = launcher::find_program(call.words[starter.name_at],
                                              launcher::lookup(call.environment, "PATH"));
  if (program && starter.name != "partune launch") {
    const Words named = launcher::named_interpreter(*program);
    if (const auto python = std::ranges::find_if(named, launcher::is_python); python != named.end())
      return *python;
    if (const auto beside = launcher::find_program(fs::path(*program).parent_path() / "python", {}))
      return *beside;
  }
  return launcher::default_python(call.environment);
}

// The interpreter's options, as the variables that mean the same.
void adopt_python_options(std::span<const std::string> options, JobCommand& job) {
  const std::map<std::string, std::pair<std::string, std::string>> equivalents{
      {"-O", {"PYTHONOPTIMIZE", "1"}},          {"-OO", {"PYTHONOPTIMIZE", "2"}},
      {"-B", {"PYTHONDONTWRITEBYTECODE", "1"}}, {"-s", {"PYTHONNOUSERSITE", "1"}},
      {"-Xutf8", {"PYTHONUTF8", "1"}},          {"-Xfaulthandler", {"PYTHONFAULTHANDLER", "1"}}};
  for (auto word = options.begin(); word != options.end(); ++word) {
    std::string option = *word;
    if (option == "-W" || option == "-X") option += *++word;
    if (option.starts_with("-W")) {
      job.launcher_variables["PYTHONWARNINGS"] = option.substr(2);
    } else if (equivalents.contains(option)) {
      job.launcher_variables.insert(equivalents.at(option));
    } else if (option != "-u" && option != "-m" && option != "-um") {
      throw InputError(fmt::format(
          "partune cannot pass Python's option {} on. Leave it out, or pass --as_is", option));
    }
  }
}

// Our launcher takes the flags of torchrun and of Paddle's as they are.
Words adopt_same_flags(std::span<const std::string> arguments, Kind kind, JobCommand& job) {
  const launcher::ParsedWords parsed = launcher::parse_words(arguments, {});
  if (kind != Kind::kPaddle)
    job.flags.insert(job.flags.end(), {"--role", "default"});  // brings torchrun's defaults
  if (kind == Kind::kTorchLaunch && !parsed.values.contains("use_env")) {
    job.flags.emplace_back("--pass_local_rank");
    const storage::Facts versions = interpreter_versions(job.python, job.environment);
    if (!launcher::lookup(versions, "torch").value_or("").starts_with("1."))
      job.flags.insert(job.flags.end(), {"--in_place_of", std::string(launcher::kLikeTorchLaunch)});
  }
  if (!parsed.command.empty())
    job.flags.insert(job.flags.end(), parsed.plain.begin(), parsed.plain.end() - 1);
  return parsed.command;
}

}  // namespace

Words as_typed(Words words, const Call& call) {
  const Starter starter = launcher::starter_of(call.words);
  if (starter.kind == Kind::kPython || starter.kind == Kind::kOther || starter.is_module)
    return words;
  words.erase(words.begin(), words.begin() + starter.name_at);
  const std::string name = fs::path(words.front()).filename();
  if (launcher::find_program(name, launcher::lookup(call.environment, "PATH")) == words.front())
    words.front() = name;
  return words;
}

Words JobCommand::launch_words() const {
  Words words = flags;
  words.insert(words.end(), {"--", script});
  words.insert(words.end(), script_args.begin(), script_args.end());
  return words;
}

Invocation JobCommand::read(const fs::path& fallback_folder) const {
  launcher::Environment variables = environment;
  launcher::overlay(variables, launcher_variables);
  return Invocation({script, script_args, std::move(variables), python, fallback_folder});
}

Call unwrapped(Call call) {
  Words& words = call.words;
  bool follows_env = false;
  while (!words.empty()) {
    const std::string word = words.front();
    const std::string name = fs::path(word).filename();
    if (is_assignment(word)) {
      call.environment[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    } else if (follows_env && (word == "-u" || word == "--unset") && words.size() > 1) {
      call.environment.erase(words[1]);
      words.erase(words.begin());
    } else if (name == "env" || name == "nohup" || word == "exec" || word == "time" ||
               (follows_env && word == "--")) {
      // Its other options are left to the real program.
      if (words.size() > 1 && words[1].starts_with('-') && words[1] != "-u" &&
          words[1] != "--unset" && words[1] != "--")
        break;
      follows_env = name == "env";
    } else {
      break;
    }
    words.erase(words.begin());
  }
  if (words.empty())
    throw InputError("no program follows the variables. Write partune tune -- COMMAND");
  return call;
}

JobCommand take_apart(const Call& call) {
  const Starter starter = launcher::starter_of(call.words);
  const std::span<const std::string> words = call.words;
  const std::span<const std::string> arguments = words.subspan(starter.arguments);
  JobCommand job{.launcher = starter.name,
                 .python = interpreter_of(call, starter),
                 .environment = call.environment,
                 .folder = call.folder};
  job.flags = {"--python", job.python};
  if (starter.kind != Kind::kPaddle) job.flags.emplace_back("--keep_proxy");
  Words command;
  switch (starter.kind) {
    case Kind::kTorchrun:
    case Kind::kTorchLaunch:
    case Kind::kPaddle: command = adopt_same_flags(arguments, starter.kind, job); break;
    case Kind::kAccelerate: command = adopt_accelerate(arguments, job); break;
    case Kind::kDeepspeed: command = adopt_deepspeed(arguments, job); break;
    case Kind::kTool:
    case Kind::kPython:
      if (!launcher::is_python(words.front())) return whole_program(call);
      adopt_python_options(words.subspan(1, starter.name_at - 1), job);
      start_as_plain_program(job);
      job.flags.emplace_back(starter.is_module ? "-m" : "--run_path");
      command.assign(words.begin() + starter.name_at, words.end());
      break;
    default: return whole_program(call);
  }
  if (command.empty())
    throw InputError(fmt::format("no script follows the flags of {}", starter.name));
  job.script = command.front();
  job.script_args.assign(command.begin() + 1, command.end());
  job.head = as_typed({words.begin(), words.end() - std::ssize(job.script_args)}, call);
  return job;
}

JobCommand whole_program(const Call& call) {
  JobCommand job{.launcher = fs::path(call.words.front()).filename(),
                 .head = {call.words.front()},
                 .script = call.words.front(),
                 .script_args = {call.words.begin() + 1, call.words.end()},
                 .flags = {"--keep_proxy"},
                 .environment = call.environment,
                 .folder = call.folder};
  start_as_plain_program(job);
  return job;
}

}  // namespace partune::tuner
