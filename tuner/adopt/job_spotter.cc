#include "tuner/adopt/job_spotter.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "launcher/confine/daemons.h"
#include "launcher/confine/job_sight.h"
#include "launcher/process/spawn.h"
#include "launcher/text.h"
#include "tuner/adopt/tools.h"
#include "tuner/invocation/names.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using launcher::Call;
using launcher::file_name;
using launcher::Starter;
using Kind = Starter::Kind;

bool matches(const std::string& text, const char* pattern) {
  return RE2::PartialMatch(text, pattern);
}

enum class Role { kUnknown, kTraining, kPreparation };

// The first telling word decides: train_tokenized.py trains, and tokenize_train.py does not.
Role role_by_name(const std::string& script) {
  std::string training;
  const bool tells = RE2::PartialMatch(
      to_lower(file_name(script)),
      "(train|fine_?tun|sft)|prep|download|convert|tokeniz|setup|install|^(?:gen|make|create)\\w*"
      "(?:train|fine_?tun|sft)|^(?:check|plot|eval|merge|export)",
      &training);
  if (!tells || matches(script, "train_(tokenizer|spm|bpe)")) return Role::kUnknown;
  return training.empty() ? Role::kPreparation : Role::kTraining;
}

// An installed command says what it does in its name or its first words: `yolo detect train`.
Role role_by_words(std::span<const std::string> words) {
  constexpr std::size_t kMostTellingWords = 3;
  Role role = role_by_name(words.front());
  for (const std::string& word : words.first(std::min(words.size(), kMostTellingWords))) {
    if (role != Role::kUnknown || word.starts_with('-')) break;
    if (matches(word, "^(fit|tune|litgpt)$")) return Role::kTraining;
    if (matches(word, R"(^[\w-]+$)")) role = role_by_name(word);
  }
  return role;
}

// What lies in the system's own folders is no trainer, whatever it is given: `mkdir train`.
bool is_system_program(const Call& call) {
  const std::string name = file_name(call.words.front());
  const auto found =
      launcher::find_program(call.words.front(), launcher::lookup(call.environment, "PATH"));
  const bool is_namesake =
      call.words.front() == name && launcher::find_program(name, "/usr/bin:/bin:/usr/sbin:/sbin");
  return is_namesake || matches(found.value_or(""), "^(/usr)?/(s?bin|lib[^/]*)/");
}

bool has_training_flag(const std::string& text) {
  return matches(
      text,
      R"(\s--(lr|learning.rate|(num.(train.)?|max.)?epochs|do.train|per.device.train.batch.size)\b)");
}

// By what lies beside that very interpreter.
bool is_standard_module(const Call& call, const std::string& module) {
  const std::string top = module.substr(0, module.find('.'));
  return std::ranges::any_of(std::array{"lib", "lib64"}, [&](const char* name) {
    const std::filesystem::path library =
        call.executable.parent_path().parent_path() / name / call.executable.filename();
    return launcher::job_sees_file(library / (top + ".py")) ||
           launcher::job_sees_file(library / top / "__init__.py");
  });
}

// `python -c CODE`, or `python <<EOF`
bool is_inline_python(const Words& words) {
  const auto gives_code = [](const std::string& word) { return matches(word, R"(^-(\w*c)?$)"); };
  return launcher::is_python(words.front()) &&
         (words.size() == 1 || words.back() == "-u" || std::ranges::any_of(words, gives_code));
}

}  // namespace

bool carries_job(const Words& words) {
  return matches(join(words, " "),
                 R"(torchrun|accelerate launch|deepspeed |python\S* +(-\w+ +)*-m|)"
                 R"(llamafactory|axolotl|swift |\.(py|sh|slurm|sbatch)\b)") &&
         !matches(join(words, " "), R"(\b(p?kill|killall|pgrep)\b)");
}

bool is_wrapper(const std::string& program) {
  return matches(
      file_name(program),
      "^(uv|poetry|pdm|pipenv|pixi|hatch|conda|mamba|micromamba|make|just|env|nohup|time|"
      "timeout|nice|ionice|stdbuf|setsid|numactl|taskset)$");
}

bool JobSpotter::operator()(const Call& call) {
  if (call.words.empty()) return false;
  const Starter starter = launcher::starter_of(call.words);
  if (launcher::is_listed(call.words.back(), "--help,--version") &&
      !launcher::is_shell(call.words.front()) &&
      call.words.size() <= std::max<std::size_t>(starter.arguments, 1) + 1)
    return false;
  if (starter.kind == Kind::kOther) {
    note_script(call);
    is_under_make_ |= matches(call.words.front(), "(^|/)(g?make|just)$");
    if (tool_ || launcher::is_shell(call.words.front())) return false;
    if (is_inline_python(call.words)) return is_training_code();
    const bool may_train = call.words.front() == named_job_ ||
                           (!launcher::is_python(call.words.front()) && !is_system_program(call));
    return may_train && is_training_command(call.words);
  }
  if (starter.kind == Kind::kRemote) return carries_job(call.words);
  if (starter.kind == Kind::kPython) return is_training(call, starter);
  if (starter.kind != Kind::kTool)
    return starter.starts_workers() && (named_job_.empty() || tool_ || is_named(call));
  tool_ = call;
  return trains_in_own_process(call);
}

// A compiled program, or a command that a package has installed.
bool JobSpotter::is_training_command(std::span<const std::string> words) const {
  const std::string name = file_name(words.front());
  if (!named_job_.empty()) return name == file_name(named_job_);
  if (is_wrapper(name) || launcher::acts_elsewhere({.words = Words(words.begin(), words.end())}) ||
      matches(
          name,
          R"(^(pip|hf|huggingface-cli|wandb|modelscope|nvcc|\w+-smi|ninja|cmake|pyenv|git)[\d.]*$)"))
    return false;
  if (const Role role = role_by_words(words); role != Role::kUnknown)
    return role == Role::kTraining;
  // Then it is the job if it is the last thing that the user has asked for.
  if (shell_text_.empty()) {
    return words.size() <= typed_.size() && name == file_name(typed_[typed_.size() - words.size()]);
  }
  const ScriptOutline::Command* command = outline_.command_for(name);
  return command != nullptr && !matches(command->text, R"(^(\w+ )?\w+="?(\$\(|`)|--version)") &&
         !outline_.program_may_follow(*command);
}

bool JobSpotter::is_training_code() {
  if (!named_job_.empty()) return false;
  const ScriptOutline::Command* command = outline_.inline_python(inline_python_count_++);
  return command != nullptr && !command->is_substituted && !outline_.program_may_follow(*command);
}

bool JobSpotter::has_jobs_settings(const std::string& text) const {
  const auto is_given = [&](const std::string& name) {
    return RE2::PartialMatch(
        text, R"([\s.+]-*)" + option_pattern(name.substr(name.rfind('.') + 1)) + R"(([\s=]|$))");
  };
  return std::ranges::any_of(varied_, is_given) || has_training_flag(text);
}

// By a later line that has the settings which this one lacks.
bool JobSpotter::is_followed_by_job(const std::string& name) const {
  const ScriptOutline::Command* command = outline_.command_for(name);
  return command != nullptr &&
         outline_.may_follow(*command, [&](const ScriptOutline::Command& later) {
           const bool only_evaluates =
               matches(later.text, R"([\s/_](eval|test|infer|predict)\w*(\.py|\s|$))") &&
               !matches(later.text, R"(do.train|train\w*\.py)");
           return has_jobs_settings(later.text) && !only_evaluates &&
                  !later.text.starts_with("echo");
         });
}

void JobSpotter::check_is_the_job(const JobCommand& job) const {
  const std::string name = file_name(job.script);
  if (!named_job_.empty() && !tool_ && name != file_name(named_job_) &&
      !std::ranges::count(job.script_args, file_name(named_job_), file_name)) {
    throw InputError(fmt::format(
        "--job {}: the script does not name it, and was stopped as it started {}. Correct the name",
        named_job_, name));
  }
  const std::string arguments = " " + join(job.script_args, " ");
  if (!named_job_.empty() || tool_ || role_by_name(name) == Role::kTraining ||
      has_training_flag(arguments))
    return;
  const ScriptOutline::Command* own = outline_.command_for(name);
  const auto may_follow_job = [&](const std::string& other) {
    const ScriptOutline::Command* command = outline_.command_for(other);
    return own != nullptr &&
           outline_.may_follow(*own, [&](const auto& each) { return &each == command; });
  };
  // A server or a preparation may share the varied flag, such as --workers, with the job.
  const bool is_likely = job.launcher != "python" || has_jobs_settings(arguments);
  for (const std::string& other : other_scripts(name)) {
    const Role role = role_by_name(other);
    const bool is_argument = own != nullptr && outline_.command_for(other) == own;
    if (!other.ends_with(".py") || role == Role::kPreparation || is_argument ||
        (is_likely && role != Role::kTraining) ||
        (role != Role::kTraining && !may_follow_job(other)))
      continue;
    throw InputError(
        fmt::format("the script starts {0}, and also names {1}. To tune {1}, pass --job {1}, which "
                    "lets {0} run first. To tune {0}, pass --job {0}",
                    name, other));
  }
}

void JobSpotter::note_script(const Call& call) {
  if (call.words.size() < 2 || !launcher::is_shell(call.words.front())) return;
  const auto operand = std::find_if(
      call.words.begin() + 1, call.words.end(),
      [](const std::string& word) { return !word.starts_with('-') && word != "pipefail"; });
  if (operand == call.words.end()) return;
  const bool is_inline = operand[-1].starts_with('-') && operand[-1].ends_with('c');
  if (!is_inline && !launcher::job_sees_file(call.folder / *operand)) return;
  const std::string script = is_inline ? *operand : read_file(call.folder / *operand);
  shell_text_ += script + "\n";
  outline_.add(script);
  if (const auto line = launcher::find_starter_line(script); line && launcher_line_.empty())
    launcher_line_ = is_inline ? "the command" : fmt::format("{}, line {}", *operand, line->number);
}

bool JobSpotter::is_named(const Call& call) const {
  return std::ranges::count(call.words, file_name(named_job_), file_name) > 0;
}

// Scripts also run Python to prepare data or to work out a number.
bool JobSpotter::is_training(const Call& call, const Starter& starter) const {
  if (tool_) return is_worker_of(*tool_, call);
  const std::string name = file_name(call.words[starter.name_at]);
  const bool has_settings = has_jobs_settings(" " + join(call.words, " "));
  if (!named_job_.empty()) {
    // A misspelt name must not let the training run.
    const bool is_unheard_of =
        !shell_text_.empty() && shell_text_.find(file_name(named_job_)) == std::string::npos;
    return name == file_name(named_job_) ||
           (is_unheard_of && has_settings && !is_followed_by_job(name));
  }
  // The commands that packages install, such as pip and conda.
  if (!starter.is_module && !name.ends_with(".py"))
    return is_training_command(std::span(call.words).subspan(starter.name_at));
  if (starter.is_module && matches(name, R"(^(pip|conda|wandb|tensorboard|nltk|spacy)\b)"))
    return false;
  const ScriptOutline::Command* command = outline_.command_for(name);
  if (starter.is_module && is_standard_module(call, name)) {
    // Some, such as cProfile, run the script that they are given.
    const auto is_script = [](const std::string& word) { return word.ends_with(".py"); };
    return has_settings || (std::ranges::any_of(call.words, is_script) &&
                            (command == nullptr || !outline_.program_may_follow(*command)));
  }

  const Role role = role_by_name(name);
  const bool leads_to_launcher =
      command != nullptr ? outline_.launcher_may_follow(*command, name) : !launcher_line_.empty();
  // The only script is the job, whatever its name. But make does not show what else it will run.
  const bool is_alone = other_scripts(name).empty() && !is_under_make_ &&
                        (command == nullptr || !outline_.program_may_follow(*command));
  const bool is_asked = command != nullptr && command->is_substituted;
  const bool is_job = has_settings
                          ? role != Role::kPreparation || is_alone
                          : !is_asked && (role == Role::kTraining ||
                                          (!is_followed_by_job(name) && !leads_to_launcher &&
                                           (role == Role::kUnknown || is_alone)));
  if (!is_job && !is_quiet_) {
    say(
        fmt::format("{0} is taken for a preparation, and runs. If it is the job, press Ctrl-C and "
                    "pass --job {0}",
                    name));
  }
  return is_job;
}

// The scripts and modules that the shell scripts name outside comments.
Words JobSpotter::other_scripts(const std::string& script) const {
  const RE2 named(R"(([\w.-]+\.py)\b|python\S* +(?:-u +)?-m +([\w.]+)|\b(train[\w-]*\.sh)\b)");
  Words others;
  for (const std::string& line : launcher::split(shell_text_, '\n')) {
    if (line.starts_with('#')) continue;
    re2::StringPiece rest(line);
    for (std::string file, module, shell;
         RE2::FindAndConsume(&rest, named, &file, &module, &shell);) {
      const std::string name = file + module + shell;
      if (name != file_name(script) && module != "pip") others.push_back(name);
    }
  }
  return others;
}

}  // namespace partune::tuner
