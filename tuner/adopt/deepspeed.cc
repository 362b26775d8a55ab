// What DeepSpeed's launcher does with its flags and its hostfile.
#include <fmt/core.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "launcher/devices/devices.h"
#include "tuner/adopt/launcher_flags.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using launcher::split;

constexpr std::string_view kDeepspeedSwitches =
    "module,no_python,no_local_rank,no_ssh,no_ssh_check,force_multi,save_pid,elastic_training,"
    "bind_cores_to_rank,quiet";

struct Host {
  std::string name;
  Words slots;  // the numbers of its devices
};

Words first_slots(int count) {
  Words slots;
  for (int slot = 0; slot < count; ++slot) slots.push_back(std::to_string(slot));
  return slots;
}

// Its lines read "worker-1 slots=8".
std::vector<Host> read_hostfile(const std::filesystem::path& path) {
  std::vector<Host> hosts;
  if (!launcher::job_sees_file(path)) return hosts;
  for (const std::string& line : split(read_text_file(path, 1), '\n')) {
    if (line.starts_with('#')) continue;
    const std::size_t slots = line.find("slots=");
    const auto count = slots == std::string::npos
                           ? std::nullopt
                           : launcher::to_int(line.substr(slots + 6, line.find('#') - slots - 6));
    if (!(count > 0 && count <= 4096) || slots == 0)
      throw InputError(fmt::format("{}: \"{}\" must read HOST slots=N", path.string(), line));
    hosts.push_back({std::string(trim(line.substr(0, slots))), first_slots(*count)});
  }
  if (hosts.empty())
    throw InputError(
        fmt::format("{} names no host; give it a line HOST slots=N for each", path.string()));
  return hosts;
}

// "worker-0@worker-1:0,2", where a host without slots stands for all of its own.
std::vector<Host> read_filter(const std::string& text) {
  std::vector<Host> hosts;
  for (const std::string& part : split(text, '@')) {
    const std::size_t colon = std::min(part.find(':'), part.size());
    hosts.push_back({part.substr(0, colon), split(part.substr(std::min(colon + 1, part.size())))});
  }
  return hosts;
}

std::vector<Host> chosen_hosts(const LauncherFlags& flags, std::vector<Host> hosts) {
  if (flags.has("include")) {
    std::vector<Host> included = read_filter(flags.text("include"));
    for (Host& host : included) {
      const auto listed = std::ranges::find(hosts, host.name, &Host::name);
      if (host.slots.empty() && listed != hosts.end()) host.slots = listed->slots;
    }
    hosts = std::move(included);
  }
  for (const Host& excluded : read_filter(flags.text("exclude"))) {
    for (Host& host : hosts) {
      if (host.name != excluded.name) continue;
      std::erase_if(host.slots, [&](const std::string& slot) {
        return excluded.slots.empty() || std::ranges::count(excluded.slots, slot) > 0;
      });
    }
  }
  if (const auto nodes = flags.count("num_nodes"); nodes > 0 && nodes < std::ssize(hosts))
    hosts.resize(*nodes);
  if (const auto gpus = flags.count(flags.has("num_gpus") ? "num_gpus" : "num_accelerators")) {
    for (Host& host : hosts) host.slots = first_slots(std::min(*gpus, 4096));
  }
  std::erase_if(hosts, [](const Host& host) { return host.slots.empty(); });
  return hosts;
}

void add_nodes(const LauncherFlags& flags, const std::vector<Host>& hosts, JobCommand& job) {
  const int nodes =
      std::max<int>(hosts.size(), flags.is_on("no_ssh") ? flags.count("num_nodes").value_or(1) : 1);
  job.flags.insert(job.flags.end(), {"--nnodes", std::to_string(nodes)});
  if (nodes == 1) return;
  const bool is_on_every_node = flags.is_on("no_ssh") || job.environment.contains("SLURM_STEP_ID");
  if (!is_on_every_node) {
    throw InputError(
        fmt::format("deepspeed would reach its {} hosts through ssh, which partune does not. Start "
                    "partune on every host: under srun, or with deepspeed's --no_ssh --node_rank N",
                    nodes));
  }
  if (!flags.is_on("no_ssh")) return;
  job.flags.insert(job.flags.end(), {"--node_rank", flags.text("node_rank", "0"), "--master_port",
                                     flags.text("master_port", "29500"), "--master_addr",
                                     flags.text("master_addr", hosts.front().name)});
}

}  // namespace

Words adopt_deepspeed(std::span<const std::string> arguments, JobCommand& job) {
  const LauncherFlags flags =
      read_launcher_flags(arguments, kDeepspeedSwitches, "H=hostfile,i=include,e=exclude,q=quiet");
  const launcher::Devices devices = launcher::find_devices(job.environment, {});
  std::vector<Host> hosts = read_hostfile(job.folder / flags.text("hostfile", "/job/hostfile"));
  if (hosts.empty())
    hosts = {{"localhost", devices.visible.empty() ? first_slots(1) : devices.visible}};
  const Words every_slot = hosts.front().slots;
  hosts = chosen_hosts(flags, std::move(hosts));
  const auto differs = [&](const Host& host) { return host.slots != hosts.front().slots; };
  if (hosts.empty() || std::ranges::any_of(hosts, differs))
    throw InputError(
        "partune needs the same slots on every host. Correct deepspeed's hostfile, --include or "
        "--exclude");

  const Words& slots = hosts.front().slots;
  job.flags.insert(job.flags.end(), {"--role", "default", "--in_place_of", "deepspeed",
                                     "--nproc_per_node", std::to_string(slots.size())});
  // DeepSpeed's flags count among all of the machine's devices, and overrule the variable.
  if (devices.kind != "cpu" && slots != every_slot)
    job.launcher_variables[devices.visible_variable] = join(slots);
  add_nodes(flags, hosts, job);
  if (!flags.is_on("no_local_rank")) job.flags.emplace_back("--pass_local_rank");
  job.flags.emplace_back(flags.is_on("module")      ? "-m"
                         : flags.is_on("no_python") ? "--no_python"
                                                    : "--run_path");
  return flags.command;
}

}  // namespace partune::tuner
