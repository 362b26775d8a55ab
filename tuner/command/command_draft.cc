#include "tuner/command/command_draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "tuner/command/bound_command.h"
#include "tuner/command/settings.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using Form = Edit::Form;

constexpr std::string_view kFolderPlaceholder = "{trial_dir}";

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

void apply_override(Words& args, const std::string& key, const Node& value) {
  const auto is_own = [&](const std::string& word) { return overrides(word, key); };
  if (value.is_null()) {
    std::erase_if(args, is_own);
    return;
  }
  if (std::ranges::none_of(args, is_own)) args.push_back(key + "=");
  for (std::string& word : args) {
    if (is_own(word)) word = word.substr(0, word.find('=') + 1) + to_word(value);
  }
}

void replace_text(Node& node, std::string text) {
  node.kind = Node::Kind::kText;
  node.text = std::move(text);
  node.plain = false;
}

// The word "name:choice", and the flags "--name.key" with their values. They leave `args`.
Words take_subcommand(Words& args, const std::string& name) {
  Words taken;
  for (auto word = args.begin(); word != args.end();) {
    const bool is_its_flag = is_flag(*word) && same_option(word->substr(0, word->find('.')), name);
    if (!is_its_flag && !word->starts_with(name + ":")) {
      ++word;
      continue;
    }
    const auto end = is_its_flag ? std::find_if(word + 1, args.end(), is_flag) : word + 1;
    taken.insert(taken.end(), word, end);
    word = args.erase(word, end);
  }
  return taken;
}

void set_subcommand(Words& args, const std::string& name, const std::string& choice) {
  const Words old = take_subcommand(args, name);
  const std::string word = name + ":" + choice;
  append(args, std::ranges::count(old, word) > 0 ? old : Words{word});
}

// A path that the script has yet to work out, or that is no folder of this machine's.
bool is_plain_path(std::string_view path) {
  return !path.starts_with('~') && path.find("://") == std::string::npos &&
         path.find("${") == std::string::npos;
}

// Null if an edit has since replaced what stood there.
Node* linking_text(Node& root, const Node& original, const FileLink& link) {
  Node* node = &root;
  const Node* old = &original;
  for (const std::size_t index : link.place) {
    const bool is_member = old->is_object();
    old = &old->children[index];
    node = is_member                       ? node->find(old->key)
           : index < node->children.size() ? &node->children[index]
                                           : nullptr;
    if (node == nullptr) return nullptr;
  }
  return node->text == old->text ? node : nullptr;
}

}  // namespace

CommandDraft::CommandDraft(const BoundCommand& command, const Site& site, bool edit_in_place)
    : command_(command),
      site_(site),
      edit_in_place_(edit_in_place),
      launch_{.is_final = site.stage == Site::Stage::kFinal,
              .node = site.node,
              .script_args = command.args} {}

void CommandDraft::apply(const BoundEdit& bound, Node value) {
  const Edit& edit = bound.edit;
  if (!edit.literal && value.text.starts_with(kFolderPlaceholder)) {
    replace_text(value,
                 site_.private_folder().string() + value.text.substr(kFolderPlaceholder.size()));
  }
  Words& args = launch_.script_args;
  if (bound.is_option && replace_override(bound, value)) return;
  if (edit.form == Form::kFile) {
    apply_to_file(bound, std::move(value));
  } else if (edit.form == Form::kNamedFile) {
    apply_to_json_word(edit, value);
  } else if (edit.form == Form::kSubcommand) {
    set_subcommand(args, edit.target, to_word(value));
  } else if (edit.form == Form::kEnv) {
    if (!value.is_null()) launch_.env[edit.target] = to_word(value);
  } else if (edit.form == Form::kOverride) {
    apply_override(args, edit.target, value);
  } else if (edit.form == Form::kWords) {
    append(args, edit.before);
    if (!value.is_null() || (edit.literal && edit.expression)) args.push_back(to_word(value));
    append(args, edit.after);
  } else {
    apply_to_flag(edit, value);
  }
}

// Returns whether that is all there is to do. Where the value goes into a file, the word goes: read
// as YAML, save_strategy=no would be false.
bool CommandDraft::replace_override(const BoundEdit& bound, const Node& value) {
  Words& args = launch_.script_args;
  const auto is_its_word = [&](const auto& word) { return overrides(word, bound.edit.target); };
  if (bound.edit.form == Form::kFile) {
    std::erase_if(args, is_its_word);
    return false;
  }
  bool is_replaced = false;
  for (std::string& word : args) {
    if (!is_its_word(word)) continue;
    word = word.substr(0, word.find('=') + 1) + (value.is_null() ? "null" : to_word(value));
    is_replaced = true;
  }
  return is_replaced;
}

void CommandDraft::apply_to_json_word(const Edit& edit, const Node& value) {
  Words& args = launch_.script_args;
  for (const auto [index, offset] : find_values(args, edit.target)) {
    Node root = value_of_word(args[index].substr(offset));
    if (!root.is_object()) continue;
    try {
      value.is_null() ? erase_key(root, edit.key) : set_key(root, edit.key, value, true);
    } catch (const std::invalid_argument& error) {
      throw InputError(fmt::format("{} cannot set {} in the JSON of --{}: {}", edit.label, edit.key,
                                   edit.target, error.what()));
    }
    args[index] = args[index].substr(0, offset) + to_compact_json(root);
  }
}

void CommandDraft::disarm(const TrialGuard& guard) {
  guard.disarm(launch_.script_args);
  change_files([&](const std::string& key, Node& value) { return guard.disarm(key, value); });
  for (const auto& [name, value] : guard.variables()) {
    if (!launch_.env.contains(name))
      apply({{.form = Form::kEnv, .target = name}}, Node::from_value(value));
  }
  // TRL sets the variables that a recipe lists, over ours.
  change_files([&](const std::string& key, Node& value) {
    const std::string name = key.substr(key.rfind('.') + 1);
    if (!value.is_scalar() || !guard.variables().contains(name)) return false;
    replace_text(value, launch_.env.at(name));
    return true;
  });
}

void CommandDraft::change_files(const MemberVisit& change) {
  const std::vector<SourceFile>& files = command_.sources.files();
  for (std::size_t file = 0; file < files.size(); ++file) {
    if (changed_.contains(file)) {
      visit_file(files[file], changed_[file], change);
    } else if (files[file].is_named) {
      Node root = files[file].document.root;
      if (visit_file(files[file], root, change)) changed_[file] = std::move(root);
    }
  }
}

void CommandDraft::apply_to_flag(const Edit& edit, const Node& value) {
  Words& args = launch_.script_args;
  const bool is_switch = edit.form == Form::kSwitch;
  const Operands operands = is_switch                            ? Operands::kNone
                            : edit.takes_list || value.is_list() ? Operands::kMany
                                                                 : Operands::kOne;
  if (is_switch ? !is_truthy(value) : value.is_null())
    return remove_flag(args, edit.target, operands);
  set_flag(args, edit.target, is_switch ? Words{} : to_words(value), operands);
}

void CommandDraft::apply_to_file(const BoundEdit& bound, Node value) {
  const Edit& edit = bound.edit;
  const SourceFile& source = command_.sources.files()[bound.file];
  if (edit_in_place_) in_place_.push_back(bound.file);
  Node& root = editable(bound.file);
  if (bound.is_switch) value = is_truthy(value) ? Node::from_value(true) : Node{};
  if (value.is_null() && !edit.literal) return erase_key(root, edit.key);
  value.plain = false;
  try {
    set_key(root, edit.key, std::move(value), !edit.literal || source.has_includes);
  } catch (const std::invalid_argument& error) {
    throw InputError(fmt::format("{} cannot set {} in {}: {}", edit.label, edit.key,
                                 source.path.string(), error.what()));
  }
}

void CommandDraft::redirect(const std::string& option, const fs::path& suffix) {
  const MemberVisit move = [&](const std::string& key, Node& value) {
    // Only text: a vocabulary file maps the word "save" to a number.
    if (!value.is_text() || !key_matches(key, option)) return false;
    std::string folder = redirected(value.text, suffix);
    if (folder == value.text) return false;
    replace_text(value, std::move(folder));
    return true;
  };
  change_files(move);
  Words& args = launch_.script_args;
  for (Node setting : command_.hydra.settings) {
    if (site_.stage == Site::Stage::kTrial && !has_override(args, setting.key) &&
        move(setting.key, setting))
      args.push_back(fmt::format("++{}={}", setting.key, setting.text));
  }
  for (WordSetting& setting : settings_in(args)) {
    if (!setting.value.is_object() || !visit_members(setting.value, move, setting.key + "."))
      continue;
    std::string& word = args[setting.end - 1];
    word = word.substr(0, word.find('{')) + to_compact_json(setting.value);
  }
  for (const auto [index, offset] : find_values(args, option)) {
    args[index] = args[index].substr(0, offset) + redirected(args[index].substr(offset), suffix);
  }
}

std::string CommandDraft::redirected(const std::string& folder, const fs::path& suffix) {
  if (folder.empty()) return folder;  // an empty option means that there is no such output
  if (folder == "null" || folder == "None") return folder;
  if (site_.stage == Site::Stage::kTrial && !is_plain_path(folder))
    return *(launch_.output_dir = site_.private_folder());
  // Two names of options may lead to one value.
  const bool is_private = folder.starts_with(site_.private_folder().string()) ||
                          folder.ends_with("/" + suffix.string());
  std::string path = is_private || suffix.empty() ? folder : (fs::path(folder) / suffix).string();
  return *(launch_.output_dir = std::move(path));
}

Node& CommandDraft::editable(std::size_t file) {
  const auto [entry, is_new] = changed_.try_emplace(file);
  if (is_new) entry->second = command_.sources.files()[file].document.root;
  return entry->second;
}

fs::path CommandDraft::destination(std::size_t file) const {
  const std::vector<SourceFile>& files = command_.sources.files();
  const fs::path& original = files[file].path;
  if (!changed_.contains(file) || std::ranges::count(in_place_, file) > 0) return original;
  // Nodes may share the folder, and files from two folders may share a name.
  fs::path folder =
      site_.node == 0 ? site_.folder : site_.folder / fmt::format("node_{}", site_.node);
  const auto has_same_name = [&](const SourceFile& other) {
    return other.path.filename() == original.filename();
  };
  if (std::any_of(files.begin(), files.begin() + file, has_same_name)) {
    folder /= fmt::format("file_{}", file);
  }
  return folder / original.filename();
}

// A file that names a copied file is copied too, to name the copy.
void CommandDraft::mend_links() {
  const std::vector<SourceFile>& files = command_.sources.files();
  const auto is_copied = [&](std::size_t file) { return destination(file) != files[file].path; };
  for (std::size_t known = 0; known != changed_.size();) {
    known = changed_.size();
    for (const FileLink& link : command_.sources.links()) {
      if (is_copied(link.to)) editable(link.from);
    }
  }
  for (const FileLink& link : command_.sources.links()) {
    if (!is_copied(link.to) && !(link.is_relative_to_file && is_copied(link.from))) continue;
    Node* text = linking_text(editable(link.from), files[link.from].document.root, link);
    if (text != nullptr) replace_text(*text, fs::absolute(destination(link.to)));
  }
}

storage::Launch CommandDraft::finish() {
  // What the script has written is thrown away, and the real job's command must outlast it.
  for (std::size_t file = 0; file < command_.sources.files().size(); ++file) {
    const SourceFile& source = command_.sources.files()[file];
    if (site_.stage == Site::Stage::kFinal && source.is_named && source.is_settings &&
        launcher::as_job_sees(source.path) != source.path)
      editable(file);
  }
  mend_links();
  if (command_.hydra.is_used) gather_overrides(launch_.script_args);
  for (const BoundEdit& bound : command_.dimensions) {
    if (bound.edit.form == Form::kSubcommand)
      append(launch_.script_args, take_subcommand(launch_.script_args, bound.edit.target));
  }
  const std::vector<SourceFile>& files = command_.sources.files();
  for (const auto& [file, root] : changed_) {
    launch_.files.push_back(
        {files[file].path, destination(file), write_document(root, files[file].document.syntax)});
  }
  for (std::string& word : launch_.script_args) {
    const auto named = command_.sources.named_by(word);
    if (named && destination(named->first) != files[named->first].path) {
      word = word.substr(0, named->second) + destination(named->first).string();
    }
  }
  return std::move(launch_);
}

}  // namespace partune::tuner
