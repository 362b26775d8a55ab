#include "tuner/spec/preset.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "tuner/invocation/names.h"
#include "tuner/invocation/questions.h"
#include "tuner/spec/keys.h"
#include "tuner/spec/model_search.h"
#include "tuner/text/builtin.h"
#include "tuner/text/errors.h"
#include "tuner/text/field.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Messages name the user's file, where these lines would mislead.
void forget_lines(Node& node) {
  node.line = 0;
  for (Node& child : node.children) forget_lines(child);
}

// These hold settings of their own, so the user's are added to the preset's key by key. Anything
// else, such as one entry of run_cmd, is replaced whole.
bool is_section(std::string_view key) {
  constexpr std::string_view kSections[] = {
      "run_cmd", "search_stage", "run_best_stage",    "metric_cfg", "model_cfg", "rules",
      "echo",    "search_algo",  "custom_search_dim", "offers",     "tune",      "reads"};
  return std::ranges::count(kSections, key) > 0;
}

void overlay(Node& base, const Node& user) {
  base.line = user.line;
  for (const Node& member : user.children) {
    Node* old = base.find(member.key);
    if (old && old->is_object() && member.is_object() && is_section(member.key)) {
      overlay(*old, member);
    } else if (old && base.key == "reads") {
      *old = member;  // in its place, since later formulas use it
    } else {
      base.erase(member.key);  // the user's edits come last, so they win
      base.set(member.key, member);
    }
  }
}

Node as_list(const Node& node) {
  if (node.is_list()) return node;
  return {.kind = Node::Kind::kList,
          .children = node.is_null() ? std::vector<Node>{} : std::vector{node}};
}

Node merge(Node preset, const Node& user) {
  // The preset's pattern is for the preset's metric.
  const Node* metric = user.find("metric_cfg");
  const Node* name = metric ? metric->find("name") : nullptr;
  if (Node* own = preset.find("metric_cfg"); own && name) {
    const Node* own_name = own->find("name");
    if (own_name == nullptr || own_name->text != name->text) preset.erase("metric_cfg");
  }

  // The user's add to the framework's; null lifts those.
  std::vector<Node> sums;
  for (const char* key : {"constraints", "allow_in_trials"}) {
    const Node* own = preset.find(key);
    const Node* added = user.find(key);
    if (own == nullptr || added == nullptr || added->is_null()) continue;
    Node& sum = sums.emplace_back(as_list(*added));
    sum.key = key;
    std::ranges::copy(as_list(*own).children, std::back_inserter(sum.children));
  }
  overlay(preset, user);
  for (const Node& sum : sums) preset.set(sum.key, sum);
  return preset;
}

// "name", "name=pattern", "prefix*", "$VARIABLE" or "package>=version".
bool meets(const std::string& condition, const Invocation& command) {
  const search::Answers ask = answers_of(command);
  const std::string name = condition.substr(0, condition.find('='));
  if (name.ends_with('>')) return search::is_truthy(ask("installed:" + condition));
  if (name == "*") return search::is_truthy(ask("script"));
  if (name.ends_with('*'))
    return search::is_truthy(
        ask("word:[-+]*" + option_pattern(name.substr(0, name.size() - 1)) + ".*"));
  const auto given =
      name.starts_with('$') ? command.find(name.substr(1)) : command.find_option(name);
  if (!given) return search::is_truthy(ask("word:" + RE2::QuoteMeta(condition)));
  return name == condition ? is_truthy(given->value) && !search::is_null(typed_value(given->value))
                           : fnmatch(&condition[name.size() + 1], to_word(given->value).c_str(),
                                     FNM_CASEFOLD) == 0;
}

class Resolver {
 public:
  explicit Resolver(const Invocation& command) : command_(command) {}

  Node load(const std::string& name, const fs::path& folder, int depth) const {
    const std::string builtin = to_lower(trim(name));
    const std::string file = fmt::format("presets/{}.yaml", builtin);
    if (std::ranges::count(builtin_files(), file, &BuiltinFile::name) > 0) {
      const Node root = parse_document(std::string(builtin_file(file)), Syntax::kYaml, file).root;
      return resolve(root, file, depth + 1);
    }
    if (!has_document_extension(name)) {
      const std::vector<std::string> names = preset_names();
      throw InputError(
          fmt::format("\"{}\" is neither a preset ({}) nor the path of a .json or .yaml file{}",
                      name, join(names, ", "), suggestion(builtin, names)));
    }
    constexpr int kLongestChain = 8;
    if (depth >= kLongestChain) throw InputError("the presets name one another in a circle");
    const fs::path path = resolve_path(name, folder);
    return resolve(load_document(path).root, path, depth + 1);
  }

  Node resolve(const Node& root, const fs::path& file, int depth) const {
    FieldReader reader(root, file, answers_of(command_));
    Node own = root;
    own.erase("variants");
    Node merged = own;
    if (const Field framework = reader.root()["framework"]) {
      const std::string name = framework.text();
      try {
        Node preset = load(name, file.parent_path(), depth);
        forget_lines(preset);
        merged = merge(std::move(preset), own);
      } catch (const InputError& error) {
        if (depth > 1) throw;
        framework.fail(fmt::format("cannot be used: {}", error.what()));
      }
    }
    for (const Field& variant : reader.root()["variants"].members()) {
      if (!variant || !fits(variant)) continue;
      Node keys = variant.node();
      for (const char* key : {"when", "if_given", "unless_given"}) keys.erase(key);
      for (Node& key : keys.children) {
        if (search::find_dimension(key.key) && key.text.starts_with("${"))
          keys.set(std::string(key.key), Node::from_value(evaluate_formula(command_, key.text)));
      }
      merged = merge(std::move(merged), resolve(keys, file, depth));
    }
    return merged;
  }

 private:
  bool fits(const Field& variant) const {
    const Field when = variant["when"];
    if (!when && !variant["if_given"] && !variant["unless_given"]) variant.fail("needs a `when`");
    if (std::string name;
        RE2::PartialMatch(to_compact_json(variant.node()),
                          R"([^$]\{((?:value|stages|batch_unit):[^"}]*)\})", &name)) {
      variant.fail(
          fmt::format("has {{{}}}. Write ${{{}}} in an expression instead", name,
                      name.starts_with("value:") ? name.substr(name.find(':') + 1) : name));
    }
    if (when && !when.expression({}).is_constant())
      when.fail(
          "can only ask about the command, with ${...}. Put what concerns a candidate into "
          "constraints");
    return (!when || when.expression({}).holds({{}, {}, {}})) &&
           meets_given_keys(variant, command_);
  }

  const Invocation& command_;
};

// The keys that make a dimension of one offer. `asked` is "auto", or some of its values.
Node keys_of_knob(const Field& offer, const Field* asked) {
  Node values = as_list(offer["values"].node());
  if (asked != nullptr && asked->node().text != "auto") {
    for (const Field& item : asked->items()) {
      if (std::ranges::count(values.children, item.text(), &Node::text) > 0) continue;
      item.expected(fmt::format(R"("auto", or among {})", to_compact_json(values)));
    }
    std::erase_if(values.children, [&](const Node& value) {
      return std::ranges::count(asked->texts(), value.text) == 0;
    });
  }
  Node keys = Node::object();
  keys.set("custom_search_dim", Node::object()).set(offer.key(), std::move(values));
  keys.set("run_cmd", Node::object()).set(offer.key(), offer["edits"].node());
  if (const Field legal = offer["constraints"]) keys.set("constraints", legal.node());
  return keys;
}

// `knobs` is "auto", a list of names, or an object that gives each name its values.
Node with_knobs(const Node& root, const fs::path& file) {
  FieldReader reader(root, file);
  const Field knobs = reader.root()["knobs"];
  std::vector<Field> offers = reader.root()["offers"].members();
  std::erase_if(offers, [](const Field& offer) { return !offer; });
  std::vector<std::string> names;
  std::ranges::transform(offers, std::back_inserter(names), &Field::key);
  const bool wants_all = knobs.node().text == "auto";
  const bool has_values = knobs.node().is_object();
  const std::vector<Field> asked = wants_all    ? std::vector<Field>{}
                                   : has_values ? knobs.members()
                                                : knobs.items();
  const auto name_of = [&](const Field& knob) { return has_values ? knob.key() : knob.text(); };
  for (const Field& knob : asked) {
    if (std::ranges::count(names, name_of(knob)) > 0) continue;
    knob.fail(fmt::format("asks for {}, but this framework and command offer {}{}", name_of(knob),
                          names.empty() ? "no knobs" : join(names, ", "),
                          suggestion(name_of(knob), names)));
  }
  Node result = root;
  for (const Field& offer : offers) {  // in the preset's order, since one may edit another's flag
    const auto knob = std::ranges::find(asked, offer.key(), name_of);
    if (wants_all ? offer["auto"].maybe_boolean() == false : knob == asked.end()) continue;
    result = merge(std::move(result), keys_of_knob(offer, has_values ? &*knob : nullptr));
  }
  return result;
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const BuiltinFile& file : builtin_files()) {
    // Those in presets/shared/ are only for others to build on.
    if (fs::path(file.name).parent_path() == "presets") names.push_back(fs::path(file.name).stem());
  }
  return names;
}

Node load_preset(const std::string& name, const fs::path& folder, const Invocation& command) {
  return Resolver(command).load(name, folder, 0);
}

Node apply_preset(const Node& root, const fs::path& file, const Invocation& command) {
  return with_knobs(Resolver(command).resolve(root, file, 0), file);
}

bool meets_given_keys(const Field& object, const Invocation& command) {
  const auto is_met = [&](const std::string& each) { return meets(each, command); };
  const std::vector<std::string> wanted = object["if_given"].texts();
  return std::ranges::none_of(object["unless_given"].texts(), is_met) &&
         (wanted.empty() || std::ranges::any_of(wanted, is_met));
}

Node usual_dimensions(const Node& preset, const Node& model_cfg) {
  Node dimensions = Node::object();
  const auto add = [&](std::string_view key) {
    const Node* hints = preset.find("init");
    const Node* listed = hints ? hints->find(key) : nullptr;
    if (listed == nullptr) return;
    for (const Node& dimension : listed->children) dimensions.set(dimension.key, dimension);
  };
  add("search");
  if (model_cfg.find("num_experts")) add("search_with_experts");
  // From here on, one sequence's activations are a large part of a card's memory.
  constexpr double kLongSequence = 16384;
  const Node* length = model_cfg.find("seq_length");
  if (length && parse_number(length->text) >= kLongSequence) {
    add("search_with_long_sequences");
    narrow_for_long_sequences(*parse_number(length->text), dimensions);
  }
  return dimensions;
}

}  // namespace partune::tuner
