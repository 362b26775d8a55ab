#include "tuner/batch/sweep_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tuner/batch/job_options.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr int kMostNodes = 65536;

std::string section_of(const std::string& key) { return key.substr(0, key.find('.')); }

bool is_sweep_key(const std::string& key) {
  return std::ranges::count(kSweepKeys, section_of(key)) > 0;
}

const Node* find_path(const Node& root, const std::string& key) {
  const Node* node = &root;
  for (const std::string& part : launcher::split(key, '.'))
    node = node ? node->find(part) : nullptr;
  return node;
}

class SweepBuilder {
 public:
  SweepBuilder(const std::vector<Change>& common, const Variation& variation, Batch& batch)
      : variation_(variation), batch_(batch), changes_(common), sweep_{.name = variation.name} {
    changes_.insert(changes_.end(), variation.changes.begin(), variation.changes.end());
    for (const Change& change : changes_) {
      if (change.value && change.value.node().is_scalar())
        values_[change.key] = change.value.text();
      fill_placeholders(to_compact_json(change.value.node()),
                        [&](const std::string& key) { return *quoted_keys_.insert(key).first; });
    }
    for (const auto& [key, label] : variation.labels) values_[key] = label;
    values_["name"] = variation.name;
    values_.try_emplace("nodes", "1");
  }

  BatchSweep build() {
    sweep_.is_tune = !last("tuner");
    if (!sweep_.is_tune) load_base(last("tuner"));
    for (const Change& change : changes_) {
      if (!is_sweep_key(change.key)) change_tuner(change);
    }
    read_command(last("command"));
    for (const Change& change : changes_) {
      if (is_sweep_key(change.key)) change_sweep(change);
    }
    if (sweep_.is_tune) {
      for (const char* flag : {"framework", "metric", "direction"}) {
        if (sweep_.flags.contains(flag)) sweep_.metric += flag + join(sweep_.flags.at(flag));
      }
      return std::move(sweep_);
    }
    warn_if_unheard();
    sweep_.tuner_json = write_document(tuner_, Syntax::kJson);
    for (const char* key : {"framework", "metric_cfg"}) {
      if (const Node* value = tuner_.find(key)) sweep_.metric += to_compact_json(*value);
    }
    return std::move(sweep_);
  }

 private:
  const Field& last(std::string_view key) const {
    return std::ranges::find(changes_.rbegin(), changes_.rend(), key, &Change::key)->value;
  }

  std::string filled(const std::string& text, const Field& source) const {
    return fill_placeholders(text, [&](const std::string& key) {
      if (values_.contains(key)) return values_.at(key);
      for (const std::string& path : {key, "model_cfg." + key}) {
        const Node* value = find_path(tuner_, path);
        if (value && value->is_scalar() && !value->is_null()) return value->text;
      }
      std::vector<std::string> known;
      known.reserve(values_.size());
      for (const auto& value : values_) known.push_back(value.first);
      source.fail(fmt::format(
          "has {{{{{}}}}}, but neither sweep \"{}\" nor its tuner file has such a key{}", key,
          sweep_.name, suggestion(key, known)));
    });
  }

  void append_words(const Field& field, std::vector<std::string>& words) const {
    for (const std::string& word : read_words(field)) words.push_back(filled(word, field));
  }

  void load_base(const Field& field) {
    const fs::path path = (batch_.work_dir / filled(field.text(), field)).lexically_normal();
    std::error_code absent;
    if (!fs::is_regular_file(path, absent))
      field.fail(
          fmt::format("names {}, which is not a file; paths start from the batch file's folder",
                      path.string()));
    Document document = load_document(path);
    if (!document.root.is_object())
      field.fail(fmt::format("names {}, which holds no keys", path.string()));
    std::ranges::move(document.warnings, std::back_inserter(batch_.warnings));
    tuner_ = std::move(document.root);
    // The copy lies elsewhere, and must still find the files beside the original.
    visit_texts(tuner_, [&](std::string& text) {
      const fs::path beside = path.parent_path() / text;
      const bool is_input = fs::is_regular_file(beside, absent)
                                ? text.find('.') != std::string::npos
                                : fs::exists(beside / "config.json", absent) && !text.empty();
      if (is_input && !fs::exists(batch_.work_dir / text, absent)) text = beside.lexically_normal();
    });
    tuner_.set("run_best", Node::from_value(false));
    for (const char* of_one_sweep : {"best_cfg_dir", "resume_csv_file_path"})
      tuner_.erase(of_one_sweep);
  }

  void change_tuner(const Change& change) {
    if (sweep_.is_tune) {
      if (quoted_keys_.contains(change.key)) return;
      change.value.fail(fmt::format(
          "changes nothing, since there is no \"tuner\" file. Write {{{{{0}}}}} in the command, or "
          "tune.{0} for a flag of `partune tune`",
          change.key));
    }
    const bool is_model_key = change.key == "global_batch_size" || change.key == "seq_length";
    const std::string key = is_model_key ? "model_cfg." + change.key : change.key;
    const bool is_variable =
        quoted_keys_.contains(key) && key == section_of(key) && !tuner_.find(key);
    if (is_variable) return;
    std::vector<std::string> parts = launcher::split(key, '.');
    if (parts.empty()) change.value.fail("is not a key; remove it");
    const std::string leaf = std::move(parts.back());
    parts.pop_back();
    Node* parent = &tuner_;
    for (const std::string& part : parts) parent = &object_at(*parent, part);
    Node value = change.value.node();
    visit_texts(value, [&](std::string& text) { text = filled(text, change.value); });
    merge(*parent, leaf, value, key);
  }

  static Node& object_at(Node& parent, const std::string& key) {
    Node* old = parent.find(key);
    return old && old->is_object() ? *old : parent.set(key, Node::object());
  }

  void merge(Node& parent, const std::string& key, const Node& value, const std::string& path) {
    if (!quoted_keys_.contains(path) && !quoted_keys_.contains(key))
      sweep_.changed_keys.push_back(path);
    if (value.is_null()) {
      parent.erase(key);
    } else if (value.is_object()) {
      Node& object = object_at(parent, key);
      for (const Node& child : value.children)
        merge(object, child.key, child, path + "." + child.key);
    } else {
      parent.set(key, value);
    }
  }

  // model_cfg describes the job to the search, and changes it only through run_cmd.
  void warn_if_unheard() const {
    const Node* run_cmd = tuner_.find("run_cmd");
    if (run_cmd == nullptr || tuner_.find("framework") != nullptr) return;
    const auto may_tell = [&](const auto& label) {
      const std::string section = section_of(label.first);
      return quoted_keys_.contains(label.first) || section == "run_cmd" || section == "tuner" ||
             section == "command" || section == "args" || section == "env";
    };
    if (std::ranges::any_of(variation_.labels, may_tell)) return;
    for (const Change& change : variation_.changes) {
      const std::string leaf = change.key.substr(change.key.rfind('.') + 1);
      const bool describes = leaf == "seq_length" || change.key.starts_with("model_cfg.");
      if (!describes || leaf == "global_batch_size" || quoted_keys_.contains(leaf) ||
          to_compact_json(*run_cmd).find(leaf) != std::string::npos) {
        continue;
      }
      batch_.warnings.push_back(
          fmt::format("{}: {} varies, but nothing seems to pass it to the script; put {{{{{}}}}} "
                      "in the command",
                      batch_.file.string(), change.key, leaf));
    }
  }

  void read_command(const Field& field) {
    append_words(field, sweep_.command);
    if (sweep_.command.empty()) field.expected("the training script and its arguments");
    const std::string program = fs::path(sweep_.command.front()).filename();
    if (sweep_.is_tune) {
      if (program != "partune" || sweep_.command.size() < 2 || sweep_.command[1] != "tune") return;
      field.fail(
          "starts with `partune tune`; keep what follows its --, and put its flags under \"tune\"");
    }
    const bool is_launcher = program == "partune" || program == "torchrun" || program == "srun" ||
                             (program.starts_with("python") && !program.ends_with(".py"));
    if (is_launcher || (program.starts_with('-') && program != "-m")) {
      field.fail(
          fmt::format("starts with {}; start with the script or -m MODULE, and put the launcher's "
                      "flags under \"launch\"",
                      program));
    }
  }

  void change_sweep(const Change& change) {
    const auto& [key, value] = change;
    const std::string section = section_of(key);
    if (value && section == (sweep_.is_tune ? "launch" : "tune")) {
      value.fail(
          sweep_.is_tune
              ? "needs a \"tuner\" file; name one, or put the launcher and its flags in the command"
              : "is for a command without a \"tuner\" file; remove one of the two");
    }
    if (section == "launch" || section == "tune" || section == "env" || section == "slurm" ||
        section == "kubernetes") {
      if (section == "kubernetes" && value && !batch_.kubernetes)
        value.fail("changes a section that the file lacks; add a top-level \"kubernetes\"");
      const auto entries = key == section
                               ? changes_in(value)
                               : std::vector{Change{key.substr(section.size() + 1), value}};
      for (const Change& entry : entries) {
        const auto fill = [&](const std::string& text) { return filled(text, entry.value); };
        if (section == "launch") set_launch_flag(entry, fill, sweep_);
        if (section == "tune") set_tune_flag(entry, fill, sweep_);
        if (section == "env") set_variable(entry, fill, sweep_);
        if (section == "slurm") set_slurm_option(entry, fill, sweep_);
        if (section == "kubernetes") set_pod_option(entry, fill, batch_.work_dir, sweep_.pod);
      }
    } else if (key != section) {
      value.fail(fmt::format("cannot be set, as {} has no keys; set it as a whole", section));
    } else if (key == "nodes" && value) {
      sweep_.nodes = value.integer(1, kMostNodes);
    } else if (key == "args") {
      append_words(value, sweep_.command);
    } else if (key == "setup") {
      for (const std::string& line : value.texts())
        sweep_.setup.push_back(fill_for_shell(line, value));
    }
  }

  std::string fill_for_shell(const std::string& line, const Field& source) const {
    return fill_placeholders(line, [&](const std::string& key) {
      return shell_quote(filled("{{" + key + "}}", source));
    });
  }

  const Variation& variation_;
  Batch& batch_;
  std::vector<Change> changes_;
  BatchSweep sweep_;
  std::map<std::string, std::string> values_;  // for placeholders
  std::set<std::string> quoted_keys_;          // those that some placeholder names
  Node tuner_ = Node::object();
};

}  // namespace

BatchSweep build_sweep(const std::vector<Change>& common, const Variation& variation,
                       Batch& batch) {
  return SweepBuilder(common, variation, batch).build();
}

}  // namespace partune::tuner
