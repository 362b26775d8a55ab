#include "tuner/invocation/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/invocation/config_function.h"
#include "tuner/invocation/names.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLineSource = "the command line";

Words as_stored(const Node* value) { return value ? Words{to_compact_json(*value)} : Words{}; }

// A file may spell as "yes" or 1e-4 what a candidate has as true or 0.0001.
bool means_the_same(const Node& old, const Node& value) {
  return value.is_scalar() && !value.is_text() && !value.is_null() &&
         (old.kind == value.kind || old.plain) && to_word_like(old.text, value) == old.text;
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

Draft::Draft(const Invocation& command, std::set<std::string> searched)
    : command_(command), searched_(std::move(searched)), line_(command.line()) {}

std::string Draft::name_of(const Place& place) const {
  if (place.form == Place::kVariable) return "$" + place.name;
  if (place.form == Place::kJsonWord) return plain_name(place.name) + "." + place.key;
  if (place.form != Place::kFile) return plain_name(place.key.empty() ? place.name : place.key);
  const ArgumentFiles& files = command_.files();
  const std::size_t index = files.index_of(place.name);
  const std::string& section = files.all()[index].section;
  return std::ranges::count(files.recipes(), index) > 0 && place.key.starts_with(section)
             ? plain_name(place.key.substr(section.size()))
             : fmt::format("{}: {}", files.all()[index].path.string(), place.key);
}

bool Draft::is_decided(const Place& place) const {
  const std::string name = name_of(place);
  return searched_.contains(name) || std::ranges::any_of(edits_, [&](const Edit& edit) {
           return edit.reason < Edit::Reason::kSafety && name_of(edit.place) == name &&
                  (edit.place.form == Place::kFile) == (place.form == Place::kFile) &&
                  !edit.after.empty();
         });
}

bool Draft::has_flag(const std::string& name) const {
  const std::optional<std::size_t> index = line_.find({Place::kFlag, name});
  return index && !line_.entries()[*index].value.is_null();
}

bool Draft::may_edit(const Place& place) {
  if (reason_ == Edit::Reason::kDimension || !searched_.contains(name_of(place))) return true;
  left_alone_.insert(name_of(place));
  return false;
}

// Of several edits of one place for one reason, only the sum is kept.
void Draft::note(Edit edit) {
  edit.reason = reason_;
  const auto earlier = std::ranges::find_if(edits_, [&](const Edit& each) {
    return each.reason == reason_ && each.place == edit.place &&
           edit.place.form != Place::kAppended;
  });
  if (earlier == edits_.end()) return edits_.push_back(std::move(edit));
  earlier->after = std::move(edit.after);
}

Node& Draft::editable(std::size_t file) {
  return roots_.try_emplace(file, command_.files().all()[file].document.root).first->second;
}

void Draft::copy(std::size_t file) { copied_.insert(file); }
void Draft::keep_edited_files_in_place() {
  for (const auto& [file, root] : roots_) in_place_.insert(file);
}

void Draft::set_key_in(Node& root, const Place& place, const Node& value, const Manner& manner) {
  const Node* old = find_key(root, place.key);
  const Words before = as_stored(old);
  if (value.is_null() && !manner.writes_null) {
    erase_key(root, place.key);
  } else if (old == nullptr || !means_the_same(*old, value)) {
    Node quoted = value;
    quoted.plain = false;
    set_key(root, place.key, std::move(quoted), manner.creates_parents);
  }
  note({.place = place, .before = before, .after = as_stored(find_key(root, place.key))});
}

// As strict JSON, unless the user's own word is looser.
void Draft::set_json_word(std::size_t index, const Node& root) {
  const LineEntry& entry = line_.entries()[index];
  const std::string old = entry.words[entry.value_at() > 0 ? 0 : 1].substr(entry.value_at());
  std::string word;
  try {
    word = rewritten(parse_document(old, Syntax::kJson, entry.name), root);
  } catch (const InputError&) {
    word = rewritten(parse_document(old, Syntax::kYaml, entry.name), root);
  }
  line_.set_at(index, Node::from_value(word.starts_with('{') ? word : to_compact_json(root)),
               Operands::kOne);
}

void Draft::set(const Place& place, const Node& value, const Manner& manner) {
  if (!may_edit(place)) return;
  switch (place.form) {
    case Place::kFile: {
      const std::size_t file = command_.files().index_of(place.name);
      return set_key_in(editable(file),
                        {Place::kFile, command_.files().all()[file].path, place.key}, value,
                        manner);
    }
    case Place::kJsonWord: {
      const auto index =
          line_.find({is_flag(place.name) ? Place::kFlag : Place::kOverride, place.name});
      if (!index || !line_.entries()[*index].first_value().is_object()) return;
      Node root = line_.entries()[*index].first_value();
      set_key_in(root, place, value, manner);
      return set_json_word(*index, root);
    }
    case Place::kVariable: {
      if (value.is_null()) return;
      auto old = launcher::lookup(variables_, place.name);
      if (!old) old = launcher::lookup(command_.source().environment, place.name);
      variables_[place.name] = to_word(value);
      return note(
          {.place = place, .before = old ? Words{*old} : Words{}, .after = {to_word(value)}});
    }
    case Place::kAssignment:
      if (value.is_null()) return;
      return note({.place = place, .after = {to_word(value)}});
    case Place::kSubcommand: return note(line_.set_subcommand(place.name, to_word(value)));
    default:
      if (manner.operands == Operands::kNone)
        return note(line_.set(place, is_truthy(value) ? Node{.kind = Node::Kind::kList} : Node{},
                              Operands::kNone));
      return note(
          line_.set(place, value.is_null() && manner.writes_null ? Node::from_value("null") : value,
                    manner.operands));
  }
}

// Every place is edited, so that none can bring the old value back. Only an override is sure to
// have the last word.
void Draft::set_option(std::string name, const Node& value, Operands operands,
                       const std::optional<std::string>& home) {
  const std::optional<GivenSetting> given = command_.find_option(name);
  if (given && given->place.key.empty() && !names_option(given->name, name))
    name = without_dashes(given->name);
  const Place flag{Place::kFlag, "--" + name};
  const Place override{Place::kOverride, name};
  const bool is_switch = operands == Operands::kNone;
  const bool is_off = is_switch ? !is_truthy(value) : value.is_null();
  const Node in_file = is_off ? Node{} : is_switch ? Node::from_value(true) : value;
  const bool is_override = line_.find(override) || (given && given->place.form == Place::kOverride);
  const bool is_on_line = line_.find(flag) || (!home && !is_override);
  if (is_on_line) set(flag, value, {operands});
  if (is_override) {
    // Beside a file it is read as YAML, in which save_strategy=no would be false.
    const bool moves_to_file = home && (is_off || (value.is_text() && to_bool(value.text)));
    set(override, moves_to_file ? Node{} : value, {.writes_null = !moves_to_file});
    if (!moves_to_file) return;
  }
  const ArgumentFiles& files = command_.files();
  for (const std::size_t index : files.recipes()) {
    const SourceFile& file = files.all()[index];
    if (find_key(file.document.root, file.section + name) ||
        (!is_on_line && files.named_in(flag, *home) == index))
      set({Place::kFile, file.path, file.section + name}, in_file, {});
  }
}

void Draft::append(const Words& words) {
  for (const Words& setting : split_into_settings(words)) {
    if (may_edit(place_of_appended(setting))) note(line_.append(setting));
  }
}

// An edit within a list is noted as one of the whole list.
std::optional<Node> Draft::changed_members(const Node& node, Place place, const std::string& prefix,
                                           bool enters_lists, const Change& change,
                                           bool is_in_list) {
  const std::string parent = place.key.empty() ? "" : place.key + ".";
  const std::string_view source = place.form == Place::kFile ? place.name : kLineSource;
  std::optional<Node> changed;
  for (std::size_t index = 0; index < node.children.size(); ++index) {
    const Node& child = node.children[index];
    if (node.is_object()) place.key = parent + child.key;
    const std::string key = node.is_object() ? prefix + place.key : "";
    std::optional<Node> value = change({place, key, child, source});
    if (value && (has_same_content(*value, child) || !may_edit(place))) continue;
    const bool is_whole = value || child.is_list();
    if (!value && !child.is_scalar() && (child.is_object() || enters_lists))
      value = changed_members(child, place, prefix, enters_lists, change,
                              is_in_list || child.is_list());
    if (!value) continue;
    if (is_whole && !is_in_list)
      note({.place = place, .before = as_stored(&child), .after = as_stored(&*value)});
    value->key = child.key;
    value->plain_key = child.plain_key;
    if (!changed) changed = node;
    changed->children[index] = std::move(*value);
  }
  return changed;
}

void Draft::change_entry(std::size_t index, const Change& change) {
  const LineEntry entry = line_.entries()[index];
  const bool is_a_flag = entry.form == LineEntry::Form::kFlag;
  const Place place{is_a_flag ? Place::kFlag : Place::kOverride, entry.name};
  const std::string key = plain_name(entry.name);
  // The words after a flag's first may be the script's own.
  for (std::size_t at = entry.name.empty() ? 0 : 2; at < entry.words.size(); ++at) {
    if (const auto word = change({place, "", Node::from_value(entry.words[at]), kLineSource}))
      line_.set_word(index, at, word->text);
  }
  if (entry.name.empty() || entry.value.is_null()) return;
  std::optional<Node> value = change({place, key, entry.value, kLineSource});
  const bool is_whole = value.has_value();
  if (!value && entry.value.is_list())
    value = change({place, key, entry.first_value(), kLineSource});
  if (!value) {
    if (auto root = changed_members(entry.first_value(), {Place::kJsonWord, entry.name}, key + ".",
                                    true, change))
      set_json_word(index, *root);
    return;
  }
  if (has_same_content(*value, entry.value) || !may_edit(place)) return;
  const bool is_false = value->kind == Node::Kind::kBool && !is_truthy(*value);
  if (!is_a_flag) {
    note(line_.set_at(
        index, value->is_null() || is_false ? Node::from_value(to_compact_json(*value)) : *value,
        Operands::kOne));
  } else if (value->is_null() || is_false) {
    const bool has_value = value->is_null() || to_bool(entry.first_value().text);
    note(line_.set_at(index, {}, has_value ? Operands::kOne : Operands::kNone));
  } else {
    note(line_.set_at(index, *value, is_whole ? Operands::kMany : Operands::kOne));
  }
}

void Draft::change_each(const Change& change, bool with_hydras_files) {
  const std::vector<SourceFile>& files = command_.files().all();
  for (std::size_t index = 0; index < files.size(); ++index) {
    const SourceFile& file = files[index];
    const auto edited = roots_.find(index);
    if (!file.is_named && edited == roots_.end()) continue;
    if (auto root = changed_members(edited == roots_.end() ? file.document.root : edited->second,
                                    {Place::kFile, file.path}, "", !file.may_be_data(), change))
      roots_[index] = std::move(*root);
  }
  const auto is_overridden = [&](const Node& setting) {
    return std::ranges::any_of(line_.entries(), [&](const LineEntry& entry) {
      return entry.form == LineEntry::Form::kOverride && !entry.words.empty() &&
             (same_option(entry.name, setting.key) ||
              (entry.value.text == "null" &&
               setting.key.starts_with(without_dashes(entry.name) + ".")));
    });
  };
  for (const Node& setting :
       with_hydras_files ? std::span(command_.hydra().settings) : std::span<const Node>()) {
    const Place place{Place::kOverride, "++" + setting.key};
    if (is_overridden(setting)) continue;
    const auto value = change({place, setting.key, setting, "Hydra's config"});
    if (value && !has_same_content(*value, setting))
      set(place, value->is_null() ? *value : Node::from_value(value->text), {.writes_null = true});
  }
  for (std::size_t index = 0; index < line_.entries().size(); ++index) change_entry(index, change);
}

bool Draft::repeat(const Edit& edit) {
  give_reason(edit.reason);
  const Place& place = edit.place;
  if (place.form != Place::kFile && place.form != Place::kJsonWord &&
      place.form != Place::kVariable) {
    edits_.push_back(edit);
    return place.form == Place::kAssignment || line_.repeat(edit);
  }
  const std::size_t count = edits_.size();
  set(place,
      edit.after.empty() ? Node{}
      : place.form == Place::kVariable
          ? Node::from_value(edit.after.front())
          : parse_document(edit.after.front(), Syntax::kJson, place.name).root,
      {.writes_null = !edit.after.empty()});
  return place.form == Place::kVariable ||
         (edits_.size() > count && edits_.back().before == edit.before);
}

fs::path Draft::destination(std::size_t file, const fs::path& folder) const {
  const std::vector<SourceFile>& files = command_.files().all();
  const fs::path& original = files[file].path;
  if (!copied_.contains(file) || in_place_.contains(file)) return original;
  // Files from two folders may share a name.
  const auto has_same_name = [&](const SourceFile& other) {
    return other.path.filename() == original.filename();
  };
  return std::any_of(files.begin(), files.begin() + file, has_same_name)
             ? folder / fmt::format("file_{}", file) / original.filename()
             : folder / original.filename();
}

// A file that names a copied file is copied too, to name the copy.
void Draft::mend_links(const fs::path& folder) {
  const std::vector<SourceFile>& files = command_.files().all();
  const auto is_moved = [&](std::size_t file) {
    return destination(file, folder) != files[file].path;
  };
  for (std::size_t known = 0; known != copied_.size();) {
    known = copied_.size();
    for (const FileLink& link : command_.files().links()) {
      if (is_moved(link.to)) copy(link.from);
    }
  }
  for (const FileLink& link : command_.files().links()) {
    if (!is_moved(link.to) && !(link.is_relative_to_file && is_moved(link.from))) continue;
    Node* text = linking_text(editable(link.from), files[link.from].document.root, link);
    if (text == nullptr) continue;
    text->text =
        fs::absolute(link.other_file.empty() ? destination(link.to, folder) : link.other_file);
    text->plain = false;
  }
}

storage::Launch Draft::render(const fs::path& folder) {
  const std::vector<SourceFile>& files = command_.files().all();
  for (const auto& [file, root] : roots_) {
    if (in_place_.contains(file) || !has_same_content(root, files[file].document.root)) copy(file);
  }
  mend_links(folder);
  std::erase_if(edits_, [](const Edit& edit) {
    return edit.before == edit.after && edit.place.form != Place::kAppended;
  });
  storage::Launch launch{
      .script_args = line_.words(), .env = std::move(variables_), .edits = std::move(edits_)};
  for (const std::size_t file : copied_) {
    launch.files.push_back({files[file].path, destination(file, folder),
                            rewritten(files[file].document, std::move(editable(file)))});
  }
  for (std::string& word : launch.script_args) {
    const auto named = command_.files().named_by(word);
    if (named && destination(named->file, folder) != files[named->file].path)
      word = word.substr(0, named->path_at) + destination(named->file, folder).string();
  }
  wrap_config_function(
      folder, launcher::lookup(command_.source().environment, "PYTHONPATH").value_or(""), launch);
  return launch;
}

}  // namespace partune::tuner
