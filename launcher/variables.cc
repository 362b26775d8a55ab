#include "launcher/variables.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/cluster/address.h"
#include "launcher/cluster/placement.h"
#include "launcher/flags.h"
#include "launcher/log.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr int kEndpointsDefaultPort = 6768;

// Besides the flags' own variables.
constexpr const char* kJobVariables[] = {"PADDLE_TRAINER_ID",
                                         "PADDLE_TRAINER_ENDPOINTS",
                                         "DISTRIBUTED_TRAINER_ENDPOINTS",
                                         "PADDLE_TRAINERS",
                                         "PADDLE_TRAINERS_NUM",
                                         "PADDLE_BACKUP_ENV_PATH",
                                         "PADDLE_AUTO_PARALLEL_STAGE",
                                         "FLAGS_FIXED_PORT",
                                         "FLAGS_START_PORT"};

constexpr const char* kCloudVariables[] = {"POD_IP", "PADDLE_TRAINER_ID", "TRAINER_PORTS_NUM"};
constexpr const char* kEndpointLists[] = {"PADDLE_TRAINER_ENDPOINTS",
                                          "DISTRIBUTED_TRAINER_ENDPOINTS"};

// Then the lists of endpoints name no master, and even take away the one that was given.
bool goes_by_ips(const Settings& variables) {
  return variables.integer("PADDLE_LAUNCH_WITH_ARGS", INT_MIN).value_or(0) != 0;
}

bool has_rank_flag(const Settings& settings) {
  return settings.is_flag("rank") && to_int(settings.text("rank")) >= 0;
}

// Paddle's variables override Paddle's flags, but not what torchrun's say about the nodes.
bool is_settled_by_torchrun(const Settings& settings, const std::string& name) {
  if (name != "nnodes" && name != "master" && name != "rank" && name != "ips") return false;
  return (settings.is_flag("standalone") && settings.boolean("standalone")) ||
         (settings.is_flag(name) && settings.source(name) != "--" + name);
}

// As Paddle's legacy launcher decides it.
bool is_paddle_cloud(const Settings& variables, Mode mode) {
  const auto is_set = [&](const char* name) { return variables.has(name); };
  return std::ranges::all_of(kCloudVariables, is_set) &&
         (mode == Mode::kPs || variables.text("PADDLE_TRAINERS_NUM", "1") != "1");
}

// Whether the command line asks for other nodes than the cloud's.
bool flags_beat_cloud(const Settings& settings, const Settings& variables) {
  return settings.is_flag("rank_table_file") ||
         (settings.is_flag("ips") && settings.list("ips") != variables.list("PADDLE_TRAINERS"));
}

void yield_to_cloud(Settings& settings, const Settings& variables) {
  for (const auto& [flag, variable] : {std::pair{"ips", "PADDLE_TRAINERS"}, {"host", "POD_IP"}}) {
    if (settings.has(flag) && settings.list(flag) != variables.list(variable)) {
      log_warning(fmt::format("on PaddleCloud {}={} overrules --{} {}", variable,
                              variables.text(variable), flag, settings.text(flag)));
    }
  }
  for (const char* flag : {"ips", "rank", "rank_table_file"}) settings.erase(flag);
}

// Returns whether the cloud's list is to be used.
bool apply_cloud(Settings& settings, const Settings& variables, Mode mode) {
  if (variables.list("PADDLE_TRAINERS").empty() || settings.has("heter_devices")) return false;
  if (!is_paddle_cloud(variables, mode)) {
    log_info(
        "PADDLE_TRAINERS is not used: as in Paddle, it needs POD_IP, PADDLE_TRAINER_ID, "
        "TRAINER_PORTS_NUM and a PADDLE_TRAINERS_NUM above 1");
    return false;
  }
  if (flags_beat_cloud(settings, variables)) {
    log_info("PADDLE_TRAINERS is not used: the flags override PaddleCloud's list of nodes");
    settings.offer("host", variables.text("POD_IP"), "POD_IP");
    return false;
  }
  yield_to_cloud(settings, variables);
  return true;
}

// A warning if nothing else names the other nodes, so that this one may run alone unawares.
void say_cloud_list_is_unused(const Settings& settings, const Settings& variables) {
  const std::size_t listed = variables.list("PADDLE_TRAINERS").size();
  if (listed == 0) return;
  const bool is_alone = listed > 1 && !settings.has("nnodes") && !settings.has("ips");
  (is_alone ? log_warning : log_info)(
      fmt::format("PADDLE_TRAINERS is not used: as in Paddle, only the legacy launcher reads it{}",
                  is_alone ? ". To run on its nodes, give --ips \"$PADDLE_TRAINERS\"" : ""));
}

std::vector<Endpoint> listed_endpoints(const Settings& variables, const char* name) {
  std::vector<Endpoint> endpoints;
  for (const std::string& text : variables.list(name)) {
    std::optional<Endpoint> endpoint = parse_endpoint(text);
    if (!endpoint) variables.reject(name, "write each entry as HOST:PORT");
    if (endpoint->port == 0) endpoint->port = kEndpointsDefaultPort;
    endpoints.push_back(std::move(*endpoint));
  }
  return endpoints;
}

// The master is the first endpoint, and each host is a node. Paddle lets the list beat the flags.
void meet_at_first_endpoint(Settings& settings, const Settings& variables, const char* name) {
  if (variables.list(name).empty()) return;
  const bool by_ips = settings.is_flag("ips") && !settings.has("master");
  if (by_ips || (settings.is_flag("nnodes") && given_node_count(settings) == 1)) {
    log_info(fmt::format(
        "{} overrides {}, so {}", settings.source(by_ips ? "ips" : "nnodes"), name,
        by_ips ? "the nodes do not meet in a store" : "this node runs a job of its own"));
    return;
  }
  const std::vector<Endpoint> endpoints = listed_endpoints(variables, name);
  if (!settings.is_flag("master")) {
    const std::string master = endpoints.front().text();
    if (settings.has("master") && settings.text("master") != master) {
      log_warning(fmt::format("args master will be overridden by env: {} value: {}", name, master));
    }
    settings.set("master", master, name);
  }
  std::set<std::string> hosts;
  for (const Endpoint& endpoint : endpoints) hosts.insert(endpoint.host);
  if (!settings.is_flag("nnodes")) {
    settings.set("nnodes", std::to_string(hosts.size()), name);
  } else if (given_node_count(settings) != std::ssize(hosts)) {
    log_info(fmt::format("{} {} overrides {}, which lists {} hosts", settings.source("nnodes"),
                         settings.text("nnodes"), name, hosts.size()));
  }
}

}  // namespace

void forget_outer_job(Environment& environment) {
  if (!environment.contains(kWorkerMark) && !environment.contains("PADDLE_BACKUP_ENV_PATH")) return;
  std::vector<std::string> names(std::begin(kJobVariables), std::end(kJobVariables));
  for (const Flag& flag : launcher_flags()) {
    if (flag.name != "host") names.emplace_back(flag.variable);
  }
  std::erase_if(names, [&](const std::string& name) { return environment.erase(name) == 0; });
  if (!names.empty()) {
    log_info(
        fmt::format("started inside another job's worker; ignoring its {}", join(names, ", ")));
  }
}

Environment move_proxies(Environment& environment) {
  Environment moved;
  for (const std::string name : {"http_proxy", "https_proxy"}) {
    auto proxy = environment.extract(name);
    if (!proxy || proxy.mapped().empty()) continue;
    // Not its value, which may hold a password.
    log_warning(
        fmt::format("{0} is moved to {0}_original, as workers must reach each other directly; pass "
                    "--keep_proxy to keep it",
                    name));
    moved[name + "_original"] = std::move(proxy.mapped());
  }
  return moved;
}

std::string source_of_master(const Settings& settings, const Environment& environment) {
  const Settings variables(environment);
  for (const char* name : kEndpointLists) {
    if (variables.has(name)) return goes_by_ips(variables) ? "" : name;
  }
  if (environment.contains("PADDLE_MASTER"))
    return variables.has("PADDLE_MASTER") ? "PADDLE_MASTER" : "";
  return settings.has("master") ? "--master" : "";
}

void apply_overrides(Settings& settings, const Environment& environment, bool legacy) {
  const std::string trainer_id = lookup(environment, "PADDLE_TRAINER_ID").value_or("");
  if (!legacy && to_int(trainer_id) >= 0) {
    if (!has_rank_flag(settings)) {
      settings.set("rank", trainer_id, "PADDLE_TRAINER_ID");
    } else if (to_int(settings.text("rank")) != to_int(trainer_id)) {
      log_info(fmt::format("{} {} overrides PADDLE_TRAINER_ID={}", settings.source("rank"),
                           settings.text("rank"), trainer_id));
    }
  }
  for (const Flag& flag : launcher_flags()) {
    const std::string name(flag.name);
    const std::string variable(flag.variable);
    const std::optional<std::string> value = lookup(environment, variable);
    if (!value || (legacy && name != "rank_table_file" && name != "with_gloo")) continue;
    if (is_settled_by_torchrun(settings, name)) continue;
    const std::string given = settings.source(name).starts_with("--") ? settings.text(name) : "";
    log_warning(fmt::format("args {} will be overridden by env: {} value: {}{}", name, variable,
                            *value,
                            given.empty() ? "" : fmt::format(" (--{} was {})", name, given)));
    settings.set(name, *value, variable);
  }
}

bool apply_platform(Settings& settings, const Environment& environment, bool legacy, Mode mode) {
  const Settings variables(environment);
  if (legacy) return apply_cloud(settings, variables, mode);
  for (const char* name : kEndpointLists) {
    if (!goes_by_ips(variables)) {
      meet_at_first_endpoint(settings, variables, name);
    } else if (variables.has(name)) {
      settings.erase("master");
    }
  }
  if (mode == Mode::kCollective) say_cloud_list_is_unused(settings, variables);
  return false;
}

}  // namespace partune::launcher
