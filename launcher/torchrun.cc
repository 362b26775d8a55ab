#include "launcher/torchrun.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "launcher/cluster/address.h"
#include "launcher/cpus.h"
#include "launcher/flags.h"
#include "launcher/log.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr int kC10dPort = 29400;
constexpr int kStdout = 1;
constexpr int kStderr = 2;
constexpr int kBothStreams = kStdout | kStderr;

bool allows_only_one_node(const Settings& settings) {
  return is_listed(settings.text("nnodes", "1"), "1,1:1");
}

bool has_torchrun_flag(const Settings& settings) {
  return std::ranges::any_of(launcher_flags(), [&](const Flag& flag) {
    return flag.origin == FlagOrigin::kTorchrun && settings.is_flag(std::string(flag.name));
  });
}

// Whether the user has settled in other words what this PET_ variable is about.
bool is_settled(const Settings& settings, const Environment& environment, const std::string& name) {
  const auto any_given = [&](std::initializer_list<const char*> flags) {
    return std::ranges::any_of(flags, [&](const char* flag) { return settings.is_flag(flag); });
  };
  if (settings.has(name)) return true;
  if (name == "nproc_per_node") return any_given({"devices"});
  if (name == "max_restarts") return any_given({"max_restart", "elastic_level"});
  if (name == "local_addr") return any_given({"host"});
  if (name == "shutdown_timeout") return any_given({"stop_grace"});
  if (name == "rdzv_id") return any_given({"job_id"});
  const bool names_master = name.starts_with("master_") || name.starts_with("rdzv_");
  if (!names_master && !is_listed(name, "nnodes,node_rank,standalone")) return false;
  if (any_given({"ips", "simulate_nodes", "rank_table_file", "servers", "standalone"})) return true;
  if (environment.contains("RANK_TABLE_FILE") || environment.contains("PADDLE_IPS")) return true;
  if (name == "standalone") return any_given({"nnodes", "master", "master_addr", "rdzv_endpoint"});
  if (name == "node_rank") return any_given({"rank"});
  if (is_listed(name, "rdzv_endpoint,rdzv_backend") && any_given({"master_addr"})) return true;
  return names_master && any_given({"master"});
}

bool take_pet_variables(Settings& settings, const Environment& environment) {
  std::vector<std::string> names{"nnodes", "nproc_per_node", "log_dir", "module"};
  for (const Flag& flag : launcher_flags()) {
    if (flag.origin == FlagOrigin::kTorchrun) names.emplace_back(flag.name);
  }
  bool any = false;
  for (const std::string& name : names) {
    const std::string variable = "PET_" + to_upper(name);
    const std::string value = lookup(environment, variable).value_or("");
    if (value.empty() || is_settled(settings, environment, name)) continue;
    settings.set(name, value, variable);
    any = true;
  }
  return any;
}

// Gives our flag a value that comes from torchrun's.
void carry_over(Settings& settings, const std::string& theirs, const std::string& ours,
                const std::string& value) {
  if (settings.is_flag(ours) && settings.text(ours) != value) {
    settings.reject(theirs, fmt::format("{} {} says otherwise, so give only one of them",
                                        settings.source(ours), settings.text(ours)));
  }
  settings.set(ours, value, settings.source(theirs));
}

void carry_over(Settings& settings, const std::string& theirs, const std::string& ours) {
  if (settings.has(theirs)) carry_over(settings, theirs, ours, settings.text(theirs));
}

void translate_rdzv_conf(Settings& settings) {
  for (const std::string& entry : settings.list("rdzv_conf")) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) settings.reject("rdzv_conf", "write KEY=VALUE,KEY=VALUE");
    const std::string key(trim(std::string_view(entry).substr(0, equals)));
    const std::string value(trim(std::string_view(entry).substr(equals + 1)));
    const std::string source = fmt::format("{} in {}", key, settings.source("rdzv_conf"));
    if (key == "join_timeout" || key == "timeout") {
      settings.offer("join_timeout", value, source);
    } else if (key == "last_call_timeout") {
      settings.offer("elastic_timeout", value, source);
    } else if (key == "protocol" && value == "https") {
      settings.reject("rdzv_conf", "partune reaches etcd without TLS; use a plain endpoint");
    } else {
      log_warning(fmt::format("{} has no effect in partune; leave it out", source));
    }
  }
}

void translate_endpoint(Settings& settings, const std::string& backend) {
  std::string text = settings.text("rdzv_endpoint");
  if (text.ends_with(":0")) {  // any free port, which only a lone node can know
    if (allows_only_one_node(settings)) {
      settings.offer("nnodes", "1", settings.source("rdzv_endpoint"));
      return;
    }
    settings.reject("rdzv_endpoint", "several nodes need a fixed port, such as 29400");
  }
  std::optional<Endpoint> endpoint = parse_endpoint(text);
  if (!endpoint) settings.reject("rdzv_endpoint", "write HOST or HOST:PORT");
  if (backend.starts_with("etcd")) {
    text.insert(0, "etcd://");
  } else {
    if (endpoint->port == 0) endpoint->port = backend == "c10d" ? kC10dPort : kTorchrunMasterPort;
    text = endpoint->text();
  }
  carry_over(settings, "rdzv_endpoint", "master", text);
}

void translate_standalone(Settings& settings) {
  if (settings.is_flag("nnodes") && !allows_only_one_node(settings))
    settings.reject("nnodes", "--standalone means one node, so leave out one of them");
  settings.set("nnodes", "1", settings.source("standalone"));
}

void translate_rendezvous(Settings& settings) {
  const std::string backend = settings.text("rdzv_backend", "static");
  if (!is_listed(backend, "static,c10d,etcd,etcd-v2"))
    settings.reject("rdzv_backend", "partune loads no plug-ins; choose static, c10d or etcd-v2");
  const int port = settings.integer("master_port", 0, kHighestPort).value_or(kTorchrunMasterPort);
  if (settings.has("rdzv_endpoint")) {
    translate_endpoint(settings, backend);
  } else if (backend.starts_with("etcd") && !settings.has("master")) {
    settings.reject("rdzv_backend", "say where etcd is, with --rdzv_endpoint HOST:PORT");
  } else if (settings.has("master_addr")) {
    const std::optional<Endpoint> master = parse_endpoint(settings.text("master_addr"));
    if (!master || master->port != 0)
      settings.reject("master_addr", "give a host's name or address; --master_port has the port");
    if (port != 0)
      carry_over(settings, "master_addr", "master", Endpoint{master->host, port}.text());
  }
  // The other backends deal out the ranks, so scripts get away with the same rank on every node.
  if (backend == "static") carry_over(settings, "node_rank", "rank");
  if (settings.has("rdzv_id")) {
    std::string id = settings.text("rdzv_id");
    std::ranges::replace(id, '/', '_');
    carry_over(settings, "rdzv_id", "job_id", id);
  }
  translate_rdzv_conf(settings);
  if (backend != "static") {  // else the wait would follow from --elastic_timeout, as in Paddle
    settings.offer("join_timeout", fmt::format("{}", ClusterOptions{}.join_timeout_s),
                   settings.source("rdzv_backend"));
  }
}

void translate_restarts(Settings& settings) {
  // On a line of torchrun's, Paddle's flag is an abbreviation.
  if (has_torchrun_flag(settings) && settings.is_flag("max_restart") &&
      !settings.has("elastic_level"))
    settings.offer("max_restarts", settings.text("max_restart"), settings.source("max_restart"));
  const std::optional<int> restarts = settings.integer("max_restarts", 0);
  if (!restarts) return;
  carry_over(settings, "max_restarts", "max_restart");
  if (*restarts > 0) settings.offer("elastic_level", "1", settings.source("max_restarts"));
}

void warn_of_idle_flags(const Settings& settings) {
  for (const Flag& flag : launcher_flags()) {
    const std::string name(flag.name);
    if (flag.help.starts_with(kNoEffect) && settings.has(name))
      log_warning(fmt::format("{} has {}. Leave it out", settings.source(name), flag.help));
  }
  for (const std::string& signal : settings.list("signals_to_handle")) {
    if (is_listed(signal, "SIGTERM,SIGINT,SIGHUP,SIGQUIT,SIGUSR1,SIGUSR2")) continue;
    log_warning(fmt::format("{} names {}, which partune does not pass on; use SIGUSR1 or SIGUSR2",
                            settings.source("signals_to_handle"), signal));
  }
}

// "3", or "0:1,1:3" by local rank, where 1 is stdout, 2 is stderr and 3 is both.
RankChoice read_streams(const Settings& settings, const std::string& name, int stream) {
  RankChoice choice;
  const std::vector<std::string> entries = settings.list(name);
  for (const std::string& entry : entries) {
    const std::size_t colon = entry.find(':');
    const bool for_all = colon == std::string::npos;
    const int streams = to_int(for_all ? entry : entry.substr(colon + 1)).value_or(-1);
    const int rank = for_all ? 0 : to_int(entry.substr(0, colon)).value_or(-1);
    if (streams < 0 || streams > kBothStreams || rank < 0 || (for_all && entries.size() > 1))
      settings.reject(name, "give 0, 1, 2 or 3, or one for each local rank, as in 0:3,1:0");
    if ((streams & stream) == 0) continue;
    if (for_all) choice.all = true;
    choice.local_ranks.push_back(rank);
  }
  return choice;
}

StreamChoice read_stream_choice(const Settings& settings, int stream) {
  return {read_streams(settings, "tee", stream), read_streams(settings, "redirects", stream)};
}

RankChoice read_rank_filter(const Settings& settings) {
  RankChoice choice{.all = !settings.has("local_ranks_filter")};
  for (const std::string& entry : settings.list("local_ranks_filter")) {
    choice.local_ranks.push_back(to_int(entry).value_or(-1));
    if (choice.local_ranks.back() < 0)
      settings.reject("local_ranks_filter", "list local ranks, as in 0,1");
  }
  return choice;
}

}  // namespace

bool is_inside_torch_worker(const Environment& environment) {
  return environment.contains("TORCHELASTIC_RUN_ID");
}

bool translate_torchrun(Settings& settings, const Environment& environment) {
  const bool by_flags = has_torchrun_flag(settings);
  const bool by_variables =
      !is_inside_torch_worker(environment) && take_pet_variables(settings, environment);
  if (!by_flags && !by_variables) return false;
  if (settings.boolean("standalone")) {
    translate_standalone(settings);
  } else {
    translate_rendezvous(settings);
  }
  translate_restarts(settings);
  carry_over(settings, "local_addr", "host");
  carry_over(settings, "shutdown_timeout", "stop_grace");
  for (const auto& [flag, variable] :
       {std::pair{"python", "PYTHON_EXEC"}, {"stop_grace", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"}}) {
    settings.offer(flag, lookup(environment, variable).value_or(""), variable);
  }
  warn_of_idle_flags(settings);
  return true;
}

void default_torchrun_master(Settings& settings) {
  const bool names_a_meeting =
      settings.has("node_rank") || settings.has("master_port") || settings.has("rdzv_backend");
  if (!names_a_meeting || settings.has("master") || settings.has("ips") ||
      settings.has("rank_table_file") || allows_only_one_node(settings)) {
    return;
  }
  const int port = settings.integer("master_port", 1, kHighestPort).value_or(kTorchrunMasterPort);
  settings.set("master", Endpoint{kLoopback, port}.text(), "torchrun's default master");
}

int read_process_count(const Settings& settings, const Devices& devices) {
  const std::string word = settings.text("nproc_per_node");
  if (word.empty() && has_torchrun_flag(settings) && !settings.has("devices") &&
      !settings.boolean("per_node") && !settings.has("simulate_nodes")) {
    if (devices.selected.size() > 1)
      log_info(
          "starting one worker, as torchrun would; --nproc_per_node auto starts one per device");
    return 1;
  }
  if (word == "cpu" || (word == "auto" && devices.selected.empty())) return usable_cpu_count();
  if (word == "auto" || word == devices.kind) return 0;
  if (is_listed(word, "gpu,xpu,npu"))
    settings.reject("nproc_per_node", "no such device is visible here; give a number, or auto");
  if (!word.empty() && !to_int(word))
    settings.reject("nproc_per_node", "give a whole number, auto, cpu or gpu");
  return settings.integer("nproc_per_node", 0, kMostWorkers).value_or(0);
}

TorchrunOptions read_torchrun_options(const Settings& settings, const Environment& environment,
                                      bool in_use) {
  TorchrunOptions torchrun{
      .in_use = in_use,
      .role = settings.text("role", "default"),
      .no_python = settings.boolean("no_python") && !settings.boolean("run_path"),
      .run_path = settings.boolean("run_path"),
      .virtual_local_rank = settings.boolean("virtual_local_rank"),
      .pass_local_rank = settings.boolean("pass_local_rank"),
      .in_place_of = settings.text("in_place_of"),
      .output = read_stream_choice(settings, kStdout),
      .errors = read_stream_choice(settings, kStderr),
      .unfiltered = read_rank_filter(settings)};
  const std::string prefix =
      lookup(environment, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE").value_or("");
  if (!prefix.empty()) torchrun.line_prefix_template = prefix;
  if (!std::set<std::string_view>{"", kLikePython, kLikeDeepspeed, kLikeTorchLaunch}.contains(
          torchrun.in_place_of))
    settings.reject("in_place_of", "choose python, deepspeed or torch.distributed.launch");
  if (torchrun.no_python && settings.boolean("module"))
    throw UsageError("--no_python and -m contradict each other; leave out one of them");
  return torchrun;
}

}  // namespace partune::launcher
