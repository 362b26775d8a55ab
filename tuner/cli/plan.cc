#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "search/space/rules.h"
#include "search/strategy/grid.h"
#include "tuner/cli/command_line.h"
#include "tuner/config_json.h"
#include "tuner/input_error.h"
#include "tuner/spec/problem.h"
#include "tuner/text.h"

namespace partune::tuner {
namespace {

constexpr std::int64_t kMostGpus = 1 << 20;

// One candidate, with what is predicted of it.
struct Row {
  search::Config config;
  std::optional<double> memory_mib;
  std::optional<double> step_s;
};

// Of "min:max", the minimum, as in a launch.
search::Hardware cluster_size(const std::string& nnodes, std::int64_t per_node) {
  std::int64_t nodes = 0;
  const char* const end = nnodes.data() + std::min(nnodes.find(':'), nnodes.size());
  if (std::from_chars(nnodes.data(), end, nodes).ptr != end || nodes < 1 || per_node < 1 ||
      nodes > kMostGpus / per_node) {
    throw InputError(fmt::format(
        "--nnodes {} and --nproc_per_node {} must be whole numbers from 1, for {} GPUs at most",
        nnodes, per_node, kMostGpus));
  }
  return {.nodes = static_cast<int>(nodes), .gpus_per_node = static_cast<int>(per_node)};
}

std::vector<Row> make_rows(const Spec& spec, const Plan& plan) {
  const bool as_listed = spec.search.algorithm == "customize";
  std::vector<Row> rows;
  std::vector<search::Config> order =
      as_listed ? plan.problem.candidates : grid_order(plan.problem);
  rows.reserve(order.size());
  for (search::Config& config : order) rows.push_back({.config = std::move(config)});
  return rows;
}

Json number_or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

// A candidate a line, printed as it is made: a tree of a million would take gigabytes.
void print_json(const std::vector<Row>& rows, const Plan& plan) {
  fmt::print("{{\n  \"candidates\": [");
  for (const Row& row : rows) {
    const Json candidate{{"config", to_json(row.config)},
                         {"predicted_memory_mib", number_or_null(row.memory_mib)},
                         {"predicted_step_s", number_or_null(row.step_s)}};
    fmt::print("{}\n    {}", &row == rows.data() ? "" : ",",
               candidate.dump(-1, ' ', false, Json::error_handler_t::replace));
  }
  fmt::print("\n  ],\n  \"ruled_out\": {}\n}}\n", Json(plan.ruled_out).dump());
}

void print_text(const std::vector<Row>& rows, const Spec& spec, const Plan& plan) {
  const search::Hardware& hardware = plan.problem.hardware;
  fmt::print("{} candidates for {} x {} GPUs, global batch {}\n\n", rows.size(), hardware.nodes,
             hardware.gpus_per_node, spec.model.global_batch_size);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    fmt::print("{:>6}  {}\n", index + 1, printable(rows[index].config.summary()));
  }
  if (!plan.ruled_out.empty()) fmt::print("\nRuled out:\n");
  for (const auto& [rule, count] : plan.ruled_out) {
    fmt::print("{:>10}  {}: {}\n", count, rule, printable(search::describe_rule(rule, spec.space)));
  }
}

}  // namespace

int run_plan(Arguments args) {
  std::string path;
  std::string nnodes = "1";
  std::optional<std::int64_t> per_node;
  bool as_json = false;
  CommandLine line("plan", "Lists a tuner file's candidates without running anything.",
                   "  partune plan tuner.json\n"
                   "  partune plan tuner.json --nnodes 64 --nproc_per_node 8 --json\n");
  line.positional("FILE", path, "the tuner file");
  line.option("--nnodes", nnodes, "nodes in the cluster (default 1)");
  line.option("--nproc_per_node", per_node, "GPUs in each node (default 8)");
  line.flag("--json", as_json, "print JSON");
  if (!line.parse(args)) return 0;

  const search::Hardware size = cluster_size(nnodes, per_node.value_or(8));
  const Spec spec = load_spec(path);
  for (const std::string& warning : spec.warnings) warn(warning);
  const Plan plan = make_plan(spec, size);
  for (const std::string& warning : plan.warnings) warn(warning);

  const std::vector<Row> rows = make_rows(spec, plan);
  if (as_json) {  // to a script that tries many cluster sizes, an empty list is an answer
    if (rows.empty()) warn(explain_no_candidates(spec, plan));
    print_json(rows, plan);
  } else {
    require_candidates(spec, plan);
    print_text(rows, spec, plan);
  }
  return 0;
}

}  // namespace partune::tuner
