#include "tuner/invocation/config_function.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <set>

#include "tuner/invocation/line_draft.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using storage::Place;

constexpr const char* kOurModule = "tuned_config";

std::string python_name_after(const LineDraft& line, const char* flag) {
  const auto index = line.find({Place::kFlag, flag});
  const std::string name = index ? line.entries()[*index].first_value().text : "";
  if (!RE2::FullMatch(name, R"([\pL_][\pL\d_.]*)")) {
    throw InputError(fmt::format(
        "`assign` needs a command that names its config as --module MODULE --config FUNCTION, but "
        "{} is followed by no Python name",
        flag));
  }
  return name;
}

}  // namespace

void wrap_config_function(const std::filesystem::path& folder, const std::string& python_path,
                          storage::Launch& launch) {
  std::set<std::string> modules;
  std::string assignments;
  for (const auto& [reason, place, before, after] : launch.edits) {
    if (place.form != Place::kAssignment) continue;
    assignments += fmt::format("    config.{} = {}\n", place.name, after.front());
    if (std::string module; RE2::FullMatch(after.front(), R"(([\w.]+)\.\w+\(\))", &module))
      modules.insert(module);
  }
  if (assignments.empty()) return;

  LineDraft line(split_line(launch.script_args));
  const std::string users_module = python_name_after(line, "--module");
  modules.insert(users_module);
  std::string text;
  for (const std::string& module : modules) text += fmt::format("import {}\n", module);
  text += fmt::format("\n\ndef {0}():\n    config = {1}.{0}()\n{2}    return config\n",
                      python_name_after(line, "--config"), users_module, assignments);
  const std::string file = fmt::format("{}.py", kOurModule);
  launch.files.push_back({file, folder / file, std::move(text)});
  line.set({Place::kFlag, "--module"}, Node::from_value(kOurModule), Operands::kOne);
  launch.script_args = line.words();
  launch.env["PYTHONPATH"] = folder.string() + (python_path.empty() ? "" : ":" + python_path);
}

}  // namespace partune::tuner
