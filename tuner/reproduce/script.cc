#include "tuner/reproduce/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/record/user_command.h"
#include "tuner/record/withheld_record.h"
#include "tuner/reproduce/placement.h"
#include "tuner/reproduce/recovery.h"
#include "tuner/text/display.h"
#include "tuner/text/mask.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using storage::Launch;

// Bytes that could steer a terminal are spelt in octal, so the script is safe to look at.
std::string quote_plain(const std::string& word) {
  if (printable(word) == word) return shell_quote(word);
  std::string text;
  for (const unsigned char byte : word) {
    const bool is_plain = (byte >= ' ' && byte < 0x7f) || byte == '\n';
    text += byte == '\'' ? R"('\'')"
            : is_plain   ? std::string(1, byte)
                         : fmt::format(R"x('"$(printf '\{:03o}')"')x", byte);
  }
  return "'" + text + "'";
}

std::string quote(const std::string& word) {
  std::string text;
  for (const auto& [part, is_name] : split_at_references(word))
    text += is_name ? shell_quote(reference_to(part)) : quote_plain(part);
  return text;
}

// They are exported for the workers that choose their own command.
std::string variable_checks(const Recipe& recipe) {
  std::string text;
  const WithheldRecord record(recipe.run);
  for (const std::string& name : needed_names(recipe)) {
    if (referenced_names(reference_to(name)) != std::vector{name}) continue;  // a damaged record
    text += fmt::format(": \"${{{0}{1}?set it, or use partune reproduce}}\"\nexport {0}\n", name,
                        record.was_empty(name) ? "" : ":");
  }
  return text;
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += " " + quote(word);
  return text;
}

std::string env_command(const storage::Facts& variables, const Words& unset = {}) {
  std::string text = "exec env";
  for (const std::string& name : unset) text += " -u " + quote(name);
  text += " --";
  for (const auto& [name, value] : variables)
    text += " \\\n  " + quote(fmt::format("{}={}", name, value));
  return text + " \\\n ";
}

std::string write_command(const fs::path& path, const std::string& content) {
  return fmt::format("put {} {}\n", quote(path), quote(content));
}

// Nodes that share a disk write the same bytes to the same files, so each is replaced whole.
constexpr std::string_view kPut = R"sh(put() {
  mkdir -p "$(dirname "$1")"
  new=$1.$(uname -n).$$
  (umask 077 && printf %s "$2" >"$new")
  mv "$new" "$1"
}
)sh";

constexpr std::string_view kOutputGuard =
    R"sh(if [ -z "${PARTUNE_OVERWRITE:-}" ] && [ -n "$(ls -A -- "$output" 2>/dev/null)" ]; then
  printf '%s is not empty; set PARTUNE_OVERWRITE=1 to write there anyway\n' "$output" >&2
  exit 2
fi
)sh";

std::string file_commands(const Launch& launch, const fs::path& working_dir) {
  std::string text;
  for (const storage::ArgumentFile& file : launch.files) {
    const fs::path path = working_dir / file.path;
    if (file.path == file.original) {  // edit_in_place
      text += fmt::format("[ ! -e {0} ] || [ -e {1} ] || cp -p {0} {1}\n", quote(path),
                          quote(path.string() + ".before-partune"));
    }
    text += write_command(path, file.content);
  }
  return text;
}

// Simulated nodes differ in their output directories, so each worker picks its node's command.
std::string node_chooser(const std::vector<Launch>& launches) {
  std::string text = "#!/bin/sh\ncase $GROUP_RANK in\n";
  for (const Launch& launch : launches) {
    text += fmt::format("{}) {}{}{} ;;\n", launch.node, env_command(launch.env),
                        joined(launch.program), joined(launch.script_args));
  }
  return text + "esac\n";
}

std::string device_defaults(const storage::Facts& environment) {
  std::string text;
  for (const auto& [name, value] : environment) {
    if (!selects_devices(name) ||
        name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != std::string::npos)
      continue;
    text += fmt::format("[ -n \"${{{0}+set}}\" ] || export {0}={1}\n", name, quote(value));
  }
  return text;
}

}  // namespace

std::string render_script(const Recipe& recipe, const ScriptPlan& plan) {
  const storage::Run& run = recipe.run;
  std::string summary = printable(recipe.trial.config.summary());
  std::ranges::replace(summary, '\n', ' ');
  std::error_code unknown;
  std::string text = fmt::format(
      "#!/bin/sh\n# Trial {}: {}\n# Arguments go to `partune launch`{}.\nset -eu\n"
      "partune=$(command -v partune) || partune={}\ncd -- {}\n",
      recipe.trial.id, summary,
      run.hardware.nodes > std::max(run.simulated_nodes, 1)
          ? fmt::format(". Run it on each node, with --master HOST:PORT --nnodes {}",
                        run.hardware.nodes)
          : "",
      quote(fs::read_symlink("/proc/self/exe", unknown)), quote(plan.working_dir));
  text += variable_checks(recipe);

  const fs::path folder =
      plan.working_dir /
      fmt::format("partune_{}_trial_{}", fs::path(run.name).filename().string(), recipe.trial.id);
  std::vector<Launch> launches;
  std::string writes;
  for (const Launch& stored : recipe.launches) {
    const fs::path own = stored.node == 0 ? folder : folder / fmt::format("node_{}", stored.node);
    const Launch& launch = launches.emplace_back(
        relocate_files(stored, run.argument_files, own, plan.working_dir, Copies::kAll));
    if (launch.output_dir && !plan.may_overwrite) {
      text += fmt::format("output={}\n{}", quote(*launch.output_dir), kOutputGuard);
    }
    writes += file_commands(launch, plan.working_dir);
  }
  storage::Facts variables = run.environment;
  variables.merge(storage::Facts(run.settings.line.variables));
  std::erase_if(variables, [](const auto& variable) { return selects_devices(variable.first); });
  std::vector<std::string> command = script_words(run);
  if (launches.size() > 1) {
    command = {folder / "nodes.sh"};
    writes += write_command(command.front(), node_chooser(launches));
  } else {
    launcher::overlay(variables, launches.front().env);
    std::ranges::copy(launches.front().script_args, std::back_inserter(command));
  }
  if (!writes.empty())
    text.append(kPut).append(write_command(folder / ".gitignore", "*\n")).append(writes);
  return fmt::format("{}{}{} \"$partune\" launch{} \"$@\" \\\n {}\n", text,
                     device_defaults(run.environment),
                     env_command(variables, run.settings.line.unset), joined(plan.launcher_words),
                     joined(command));
}

}  // namespace partune::tuner
