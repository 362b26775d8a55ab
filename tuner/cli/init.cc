#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "tuner/cli/command_line.h"
#include "tuner/plan/model_size.h"
#include "tuner/spec/keys.h"
#include "tuner/spec/model_config.h"
#include "tuner/spec/preset.h"
#include "tuner/text/builtin.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDefaultBatch = 64;
constexpr std::int64_t kLongestDefaultSequence = 4096;  // models allow far more than most runs use

struct InitOptions {
  std::string framework;
  std::string model;
  std::string output = "tuner.json";
  std::optional<std::int64_t> global_batch_size;
  std::optional<std::int64_t> seq_length;
  bool force = false;
};

void check_options(const InitOptions& options) {
  if (options.framework.empty() || options.model.empty()) {
    throw InputError(fmt::format("init needs --framework ({}) and --model, the model's config.json",
                                 join(preset_names(), ", ")));
  }
  for (const auto& size : {options.global_batch_size, options.seq_length}) {
    if (size && (*size < 1 || *size > std::numeric_limits<int>::max())) {
      throw InputError(fmt::format("{} is not a possible batch size or sequence length", *size));
    }
  }
  std::error_code ignored;
  if (!options.force && fs::is_regular_file(options.output, ignored)) {
    throw InputError(options.output + " exists; choose another name with -o, or add --force");
  }
}

Node make_model_cfg(const InitOptions& options, std::vector<std::string>& notes) {
  Node shape = read_model_config(options.model, &notes);
  const Node* longest = shape.find("seq_length");
  const std::int64_t usual_length = std::min<std::int64_t>(
      longest ? parse_number(longest->text).value() : kLongestDefaultSequence,
      kLongestDefaultSequence);
  shape.erase("seq_length");

  Node model = Node::object();
  model.set("global_batch_size",
            Node::from_value(options.global_batch_size.value_or(kDefaultBatch)));
  model.set("seq_length", Node::from_value(options.seq_length.value_or(usual_length)));
  model.children.insert(model.children.end(), shape.children.begin(), shape.children.end());
  return model;
}

Node make_tuner_file(const InitOptions& options, const Node& model, const Node& preset) {
  Node file = Node::object();
  file.set("framework", Node::from_value(options.framework));
  const Node dimensions = usual_dimensions(preset, model);
  for (const Node& dimension : dimensions.children) file.set(dimension.key, dimension);
  file.set("model_cfg", model);
  return file;
}

search::ModelShape shape_of(const Node& model_cfg, const fs::path& source) {
  FieldReader reader(model_cfg, source);
  search::ModelShape shape;
  read_model_shape(reader.root(), shape);
  return shape;
}

void print_model(const search::ModelShape& shape, const std::vector<std::string>& notes) {
  fmt::print("The model has {}.\n", describe_parameters(shape));
  for (const std::string& note : notes) fmt::print("  {}\n", printable(note));
}

void print_next_steps(const InitOptions& options, const Node& file, const Node& hints) {
  const std::string name = printable(shell_quote(options.output));
  const Node& model = *file.find("model_cfg");
  fmt::print("Wrote {}, for a global batch of {} sequences of {} tokens.\n", name,
             model.find("global_batch_size")->text, model.find("seq_length")->text);
  if (!options.global_batch_size || !options.seq_length) {
    fmt::print(
        "If your job differs, change model_cfg: trials and the winner use that batch size.\n");
  }
  const Node* command = hints.find("command");
  fmt::print(
      "\nSee the candidates:\n  partune plan {}\n"
      "Tune, with your usual script and arguments:\n  partune launch --auto_tuner_json {} {}\n",
      name, name, printable(command ? command->text : "SCRIPT ARGS..."));
}

}  // namespace

int run_init(Arguments args) {
  InitOptions options;
  bool prints_schema = false;
  CommandLine line(
      "init", "Writes a tuner file for a framework and a model.",
      "  partune init --framework megatron --model config.json --global_batch_size 512\n"
      "  partune init --schema > tuner.schema.json\n");
  line.option("--framework", options.framework,
              join(preset_names(), ", ") + ", or the path of a preset of your own");
  line.option("--model", options.model, "a Hugging Face config.json, or its folder");
  line.option("-o,--output", options.output,
              "the file to write, .json or .yaml (default tuner.json)");
  line.option("--global_batch_size", options.global_batch_size, "sequences a step (default 64)");
  line.option("--seq_length", options.seq_length,
              "tokens a sequence (default: the model's limit, at most 4096)");
  line.flag("--force", options.force, "replace the file if it exists");
  line.flag("--schema", prints_schema, "print the JSON Schema of tuner files, for editors");
  if (!line.parse(args)) return 0;
  if (prints_schema) {
    fmt::print("{}", builtin_file("tuner.schema.json"));
    return 0;
  }

  check_options(options);
  const Node preset = load_preset(options.framework, fs::path(options.output).parent_path());
  const Node hints = preset.find("init") ? *preset.find("init") : Node{};
  std::vector<std::string> notes;
  const Node model = make_model_cfg(options, notes);
  const search::ModelShape shape = shape_of(model, options.model);
  const Node file = make_tuner_file(options, model, preset);
  write_file_atomically(options.output, write_document(file, syntax_of(options.output)));
  print_model(shape, notes);
  print_next_steps(options, file, hints);
  return 0;
}

}  // namespace partune::tuner
