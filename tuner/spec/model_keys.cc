#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "tuner/spec/keys.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

int read_size(const Field& field) { return field ? field.integer(0) : 0; }

Field layers_of(const Field& section) {
  return section.first_of({"num_layers", "num_hidden_layers"});
}

using Shape = search::ModelShape;

constexpr std::pair<std::string_view, int Shape::*> kWidths[] = {
    {"head_dim", &Shape::head_dim},
    {"v_head_dim", &Shape::v_head_dim},
    {"q_lora_rank", &Shape::q_lora_rank},
    {"kv_lora_rank", &Shape::kv_lora_rank},
    {"qk_rope_head_dim", &Shape::qk_rope_head_dim},
    {"sliding_window", &Shape::sliding_window},
    {"shared_expert_intermediate_size", &Shape::shared_expert_intermediate_size},
};

constexpr std::pair<std::string_view, int Shape::*> kLayerCounts[] = {
    {"dense_layers", &Shape::dense_layers},
    {"full_attention_layers", &Shape::full_attention_layers},
    {"encoder_layers", &Shape::encoder_layers},
    {"layers_without_attention", &Shape::layers_without_attention},
    {"layers_without_mlp", &Shape::layers_without_mlp},
    {"state_space_layers", &Shape::state_space_layers},
};

constexpr double search::Hardware::* kCardFigures[] = {
    &search::Hardware::memory_mib,          &search::Hardware::peak_tflops,
    &search::Hardware::intra_node_gb_per_s, &search::Hardware::inter_node_gb_per_s,
    &search::Hardware::memory_gb_per_s,     &search::Hardware::fp8_tflops,
    &search::Hardware::fp4_tflops};

std::int64_t read_parameters(const Field& field) {
  constexpr std::int64_t kMostParameters = 1'000'000'000'000'000;
  return field ? field.integer(0, kMostParameters) : 0;
}

search::Precision read_precision(const Field& field) {
  if (!field) return search::Precision::kBf16;
  const auto& names = search::kPrecisionNames;
  const auto* found = std::ranges::find(names, to_lower(trim(field.node().text)));
  if (found != names.end()) return static_cast<search::Precision>(found - names.begin());
  // Only the predictions need it, so a note that was written for people stops no sweep.
  field.warn(fmt::format(R"(is "{}", not one of {}, and is predicted as bf16)", field.node().text,
                         fmt::join(names, ", ")));
  return search::Precision::kBf16;
}

void read_architecture(const Field& section, Shape& model) {
  for (const auto& [key, member] : kWidths) model.*member = read_size(section[key]);
  for (const auto& [key, member] : kLayerCounts) {
    model.*member = read_size(section[key]);
    if (model.num_layers > 0 && model.*member > model.num_layers) {
      section[key].expected(fmt::format("at most num_layers, which is {}", model.num_layers));
    }
  }
  model.state_space_parameters = read_parameters(section["state_space_parameters"]);
  model.other_parameters = read_parameters(section["other_parameters"]);
  if (model.state_space_layers > 0 && model.state_space_parameters == 0) {
    section["state_space_layers"].fail("needs state_space_parameters, the size of one such block");
  }
  if (model.num_layers > 0 && model.layers_without_attention == model.num_layers &&
      model.layers_without_mlp == model.num_layers && model.state_space_layers == 0) {
    section["layers_without_mlp"].fail("leaves the layers empty; give state_space_layers");
  }
  model.precision = read_precision(section["precision"]);
}

// Most tuner files leave the sequence length to the argument file; 0 if that is silent too.
int sequence_length_in(const std::filesystem::path& argument_file) try {
  const Node root = load_document(argument_file).root;
  for (const char* key : {"seq_length", "max_seq_length", "max_sequence_length", "max_seq_len",
                          "max_length", "block_size", "cutoff_len"}) {
    const Node* node = root.find(key);
    const double length = node ? parse_number(node->text).value_or(0) : 0;
    if (length >= 1 && length <= std::numeric_limits<int>::max()) return static_cast<int>(length);
  }
  return 0;
} catch (const InputError&) {
  return 0;  // a plan needs no argument files, and a sweep reports them itself
}

// From the file that takes the most edits, which is the one that the job reads.
int find_sequence_length(const RunCmd& run_cmd) {
  std::multiset<std::string> files;
  for (const EditRule& edit : run_cmd.dimensions) {
    if (edit.form == EditRule::Form::kFile) files.insert(edit.target);
  }
  const auto main_file =
      std::ranges::max_element(files, {}, [&](const auto& file) { return files.count(file); });
  return main_file == files.end() ? 0 : sequence_length_in(*main_file);
}

bool passes_sequence_parallel(const RunCmd& run_cmd) {
  return std::ranges::any_of(run_cmd.dimensions, [](const EditRule& edit) {
    return edit.expression && edit.expression->mentions("sequence_parallel");
  });
}

// Under the estimator's names, which are Paddle's.
std::vector<std::string> estimator_args(const Field& section, const search::ModelShape& model) {
  const bool has_length = static_cast<bool>(section["max_sequence_length"]);
  const std::pair<const char*, int> sizes[] = {
      {"--hidden_size", model.hidden_size},
      {"--num_attention_heads", model.num_attention_heads},
      {"--num_layers", model.num_layers},
      {"--max_sequence_length", has_length ? read_size(section["max_sequence_length"]) : 0},
      {"--vocab_size", model.vocab_size},
      {"--intermediate_size", model.intermediate_size}};
  std::vector<std::string> args;
  for (const auto& [flag, size] : sizes) {
    if (size > 0) args.insert(args.end(), {flag, std::to_string(size)});
  }
  return args;
}

}  // namespace

void read_model_shape(const Field& section, search::ModelShape& model) {
  model.num_layers = read_size(layers_of(section));
  model.hidden_size = read_size(section["hidden_size"]);
  model.intermediate_size = read_size(section.first_of({"intermediate_size", "ffn_hidden_size"}));
  model.num_attention_heads = read_size(section["num_attention_heads"]);
  model.num_key_value_heads = read_size(section["num_key_value_heads"]);
  model.vocab_size = read_size(section["vocab_size"]);
  model.seq_length =
      read_size(section.first_of({"seq_length", "max_sequence_length", "max_seq_length"}));
  model.num_experts = read_size(section.first_of({"num_experts", "num_local_experts"}));
  const Field visited = section.first_of({"experts_per_token", "num_experts_per_tok"});
  model.experts_per_token = read_size(visited);
  if (model.num_experts > 1 && model.experts_per_token > model.num_experts) {
    visited.expected(fmt::format("at most num_experts, which is {}", model.num_experts));
  }
  model.expert_intermediate_size =
      read_size(section.first_of({"expert_intermediate_size", "moe_intermediate_size"}));
  model.gated_mlp = section["gated_mlp"].maybe_boolean();
  model.tied_embeddings =
      section.first_of({"tied_embeddings", "tie_word_embeddings"}).maybe_boolean();
  read_architecture(section, model);
}

double read_memory_mib(const Field& field, double unit_mib) {
  const std::string text = to_lower(trim(field.node().text));
  const std::size_t digits = std::min(text.find_first_of("gm"), text.size());
  const std::string unit = text.substr(digits);
  const std::optional<double> size = parse_number(text.substr(0, digits));
  const bool has_known_unit = unit.size() <= 1 || unit.substr(1) == "b" || unit.substr(1) == "ib";
  if (!size || *size < 0 || !has_known_unit) {
    field.expected(fmt::format(R"(a size in {}, or one with its unit, such as "80GiB")",
                               unit_mib == 1 ? "MiB" : "GiB"));
  }
  return *size * (unit.empty() ? unit_mib : unit.starts_with('g') ? search::kMibPerGib : 1);
}

search::Hardware read_cluster(const Field& section) {
  search::Hardware cluster{.nodes = 0, .gpus_per_node = 0};
  if (const Field model = section["gpu_model"]) cluster.gpu_model = model.text();
  if (const Field memory = section["gpu_memory"]) {
    if (parse_number(memory.node().text) >= 4 * search::kMibPerGib) {
      memory.expected(R"(in GiB, or have its unit, as in "81920MiB")");
    }
    cluster.memory_mib = read_memory_mib(memory, search::kMibPerGib);
  }
  const auto rate = [&](std::string_view key) {
    return section[key] ? section[key].positive() : 0;
  };
  cluster.peak_tflops = rate("peak_tflops");
  cluster.intra_node_gb_per_s = rate("intra_node_bandwidth");
  cluster.inter_node_gb_per_s = rate("inter_node_bandwidth");
  cluster.memory_gb_per_s = rate("memory_bandwidth");
  cluster.fp8_tflops = rate("fp8_tflops");
  cluster.fp4_tflops = rate("fp4_tflops");
  if (const Field domain = section["nvlink_domain"]) cluster.nvlink_domain = domain.integer(1);
  return cluster;
}

bool states_a_figure(const search::Hardware& cluster) {
  return cluster.nvlink_domain > 0 ||
         std::ranges::any_of(kCardFigures, [&](auto figure) { return cluster.*figure > 0; });
}

search::Hardware overlaid(search::Hardware hardware, const search::Hardware& stated) {
  if (!stated.gpu_model.empty()) hardware.gpu_model = stated.gpu_model;
  for (const auto figure : kCardFigures) {
    if (stated.*figure > 0) hardware.*figure = stated.*figure;
  }
  if (stated.nvlink_domain > 0) hardware.nvlink_domain = stated.nvlink_domain;
  return hardware;
}

void read_model_keys(const Field& root, Spec& spec) {
  const Field section = root["model_cfg"];
  spec.cluster = read_cluster(root["cluster"]);
  const auto is_left_out = [&](search::Dim dim) {
    return spec.space[dim].kind == search::Choice::Kind::kAbsent;
  };
  if (!section) {
    spec.has_layout =
        (spec.space.custom.empty() && !spec.search.finds_knobs) || spec.search_batch_size ||
        spec.dp_estimation || spec.configs_csv ||
        !std::ranges::all_of(search::dimensions(), is_left_out, &search::Dimension::dim);
    if (!spec.has_layout) return;
    section.expected(R"(an object such as {"global_batch_size": 64, "num_layers": 32})");
  }
  search::ModelShape& model = spec.model;
  // The rules for pipelines need it. Only `tune` can leave it out, having found no model.
  if (!root["framework"] || !is_left_out(search::Dim::kPp)) layers_of(section).integer(1);
  read_model_shape(section, model);
  if (model.seq_length == 0) model.seq_length = find_sequence_length(spec.run_cmd);

  const Field batch = section["global_batch_size"];
  if (!batch || to_lower(trim(batch.node().text)) == "auto") spec.search_batch_size = true;
  if (!spec.search_batch_size) model.global_batch_size = batch.integer(1);

  if (spec.space.use_sequence_parallel || passes_sequence_parallel(spec.run_cmd)) {
    model.sequence_parallel = true;
  }
  read_training_code(root, model);
  if (spec.estimator) spec.estimator->model_args = estimator_args(section, model);
}

}  // namespace partune::tuner
