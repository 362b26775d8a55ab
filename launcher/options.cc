#include "launcher/options.h"

#include <cstdio>

#include "launcher/flags.h"
#include "launcher/roles/command.h"
#include "launcher/settings.h"

namespace partune::launcher {

std::optional<LaunchOptions> parse_launch_options(std::span<const std::string> args,
                                                  std::span<const ExtraFlag> extra_flags,
                                                  Environment environment) {
  ParsedWords parsed = parse_words(args, extra_flags);
  if (parsed.wants_help) {
    std::fputs(help_text(extra_flags).c_str(), stdout);
    return std::nullopt;
  }
  if (parsed.command.empty()) throw UsageError("no script is named; see `partune launch --help`");
  Settings settings;
  for (const auto& [name, value] : parsed.values) settings.set(name, value, "--" + name);
  for (const char* name : {"master", "ips", "run_mode", "legacy"}) {
    if (settings.has(name)) settings.reject(name, "this build runs collective jobs on one machine");
  }

  LaunchOptions options{.script = parsed.command.front(),
                        .script_is_module = parsed.module,
                        .script_args = {parsed.command.begin() + 1, parsed.command.end()},
                        .pod_name = "single",
                        .environment = std::move(environment),
                        .extra = std::move(parsed.extra)};
  options.python = settings.text("python", default_python(options.environment));
  options.log_dir = settings.text("log_dir", options.log_dir);
  options.job_id = settings.text("job_id", options.job_id);
  options.log_overwrite = settings.boolean("log_overwrite");
  options.dry_run = settings.boolean("dry_run");
  options.per_node = settings.boolean("per_node");
  options.simulate_nodes = settings.integer("simulate_nodes", 1).value_or(0);
  options.nproc_per_node = settings.integer("nproc_per_node", 0).value_or(0);
  options.stop_grace_s = settings.seconds("stop_grace").value_or(options.stop_grace_s);
  options.failure_grace_s = settings.seconds("stop_grace").value_or(options.failure_grace_s);
  options.devices = find_devices(options.environment, settings.list("devices"));
  if (!options.dry_run) check_script(options);
  return options;
}

}  // namespace partune::launcher
