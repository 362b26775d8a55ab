#include "tuner/spec/auto_parallel.h"

#include "tuner/spec/keys.h"
#include "tuner/spec/spelling.h"

namespace partune::tuner {
namespace {

constexpr double kMibPerGib = 1024;

// Paddle's topology file lists each machine's devices, CPUs and network cards among them.
search::Hardware first_accelerator(const std::filesystem::path& topology) {
  const Document document = load_document(topology);
  FieldReader reader(document.root, topology);
  for (const Field& machine : reader.root()["machines"].items()) {
    for (const Field& device : machine["devices"].items()) {
      const std::string type = lower_case(device["type"].text());
      if (type == "cpu" || type == "nic") continue;
      return {.gpu_model = device["model"] ? std::string(trimmed(device["model"].text())) : "",
              .memory_mib = device["memory"] ? read_memory_mib(device["memory"], kMibPerGib) : 0};
    }
  }
  return {};
}

}  // namespace

bool describes_a_sweep(const std::filesystem::path& config) {
  const Node root = load_document(config).root;
  return root.find("model_cfg") != nullptr && (root.find("run_cmd") || root.find("framework"));
}

void add_cluster_of(const std::filesystem::path& config, Spec& spec) {
  const Document document = load_document(config);
  FieldReader reader(document.root, config);
  const Field section = reader.root()["cluster"];
  spec.cluster =
      overlaid(section["path"] ? first_accelerator(section["path"].path()) : read_cluster(section),
               spec.cluster);
}

}  // namespace partune::tuner
