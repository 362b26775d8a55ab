#include "tuner/apply/winners_edits.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "tuner/invocation/draft.h"
#include "tuner/invocation/hydra_homes.h"
#include "tuner/invocation/names.h"
#include "tuner/invocation/recorded.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_third_value(const Place& place, const std::string& old,
                                     const std::string& now, const std::string& wanted) {
  const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
  throw InputError(fmt::format(
      "{} was {} for the sweep and is {} now, so the winner ({}) may no longer fit this job. Put "
      "the old value back, or tune again. If your script works it out from the machine, run this "
      "where the sweep ran",
      shown_name(place), shown(old), shown(now), shown(wanted)));
}

// Whether the command has the edit's result. If it has neither that nor the old value, it throws.
bool is_made(const Invocation& today, const Edit& edit) {
  Draft draft(today);
  if (draft.repeat(edit)) return false;
  const bool has_key = edit.place.form == Place::kFile || edit.place.form == Place::kJsonWord;
  Words found;
  if (has_key) {
    if (!draft.edits().empty()) found = draft.edits().back().before;
    if (!draft.edits().empty() && found == draft.edits().back().after) return true;
  } else {
    const std::string name = edit.place.key.empty() ? edit.place.name : edit.place.key;
    for (const LineEntry& entry : today.line()) {
      if (same_option(entry.name, name)) found = entry.words;
    }
    if (edit.after.empty() ? found.empty()
                           : !std::ranges::search(today.source().args, edit.after).empty())
      return true;
  }
  // As JSON, since "2" is not 2.
  const auto shown = [&](const Words& words) {
    return has_key ? join(words) : shown_value(edit.place, words);
  };
  if (shown(found) == shown(edit.after)) return true;
  refuse_third_value(edit.place, shown(edit.before), shown(found), shown(edit.after));
}

Node* value_at_home(Node& root, const HydraHome& home) {
  if (!home.is_choice) return const_cast<Node*>(find_key(root, home.key));
  for (Node& entry : root.find("defaults")->children) {
    if (Node* choice = entry.find(home.key)) return choice;
  }
  return nullptr;
}

// The editor writes a file afresh if it cannot follow its layout.
void refuse_if_comments_are_lost(const fs::path& path, const std::string& text) {
  const Document old = load_document(path);
  const auto comment_count = [](const std::string& each) {
    return std::ranges::count(each, '#') + std::ranges::count(each, '/');
  };
  if (text == write_document(parse_document(text, old.syntax, path).root, old.syntax) &&
      comment_count(old.text) > comment_count(write_document(old.root, old.syntax)))
    throw InputError(fmt::format(
        "{} cannot be edited without losing its comments. Make the changes that `partune report` "
        "lists yourself",
        path.string()));
}

}  // namespace

DocumentTexts move_into_hydras_files(std::vector<Edit>& edits, const ScriptText& script,
                                     const Words& winners_args, const storage::Facts& defaults) {
  const std::map<std::string, HydraHome> homes = hydra_homes(script, split_line(winners_args));
  DocumentTexts texts;
  std::erase_if(edits, [&](const Edit& edit) {
    const auto found = homes.find(without_dashes(edit.place.name));
    if (edit.place.form != Place::kOverride || !edit.before.empty() || found == homes.end() ||
        launcher::as_job_sees(found->second.file) != found->second.file)
      return false;
    const fs::path path = fs::canonical(found->second.file);
    const Document document = texts.contains(path)
                                  ? parse_document(texts.at(path), Syntax::kYaml, path)
                                  : load_document(path);
    Node root = document.root;
    Node* old = value_at_home(root, found->second);
    if (old == nullptr) return false;
    // Hydra reads an override's value much as YAML does.
    const std::string wanted = shown_value(edit.place, edit.after);
    Node value = *parse_document("value: " + wanted, Syntax::kYaml, path).root.find("value");
    const auto is = [&](const std::string& word) {
      return word == old->text || (to_bool(word) && to_bool(word) == to_bool(old->text));
    };
    if (is(wanted)) return true;
    const auto usual = launcher::lookup(defaults, shown_name(edit.place));
    if (usual && !is(*usual) && old->is_scalar() && old->text.find("${") == std::string::npos)
      refuse_third_value({Place::kFile, found->second.file, found->second.key}, *usual, old->text,
                         wanted);
    value.key = old->key;
    value.plain_key = old->plain_key;
    *old = std::move(value);
    texts[path] = rewritten(document, std::move(root));
    return true;
  });
  return texts;
}

EditedJob make_edits(Invocation today, const std::vector<Edit>& edits, DocumentTexts texts) {
  for (const Edit& edit : edits) {
    if (edit.place.form == Place::kFile) today.require_file(edit.place.name);
  }
  Draft draft(today);
  std::set<std::string> edited;
  for (const Edit& edit : edits) {
    // A second edit of one setting starts from the first one's result.
    const auto is_later = [&](const Edit& other) {
      return &other > &edit && other.place == edit.place && other.before == edit.after;
    };
    Edit whole = edit;
    if (const auto later = std::ranges::find_if(edits, is_later); later != edits.end())
      whole.after = later->after;
    const bool is_first = edited.insert(shown_name(edit.place)).second;
    if ((is_first || edit.place.form == Place::kAppended) && !is_made(today, whole))
      draft.repeat(whole);
  }
  draft.keep_edited_files_in_place();
  storage::Launch launch = draft.render({});

  EditedJob job{std::move(launch.script_args), std::move(texts)};
  std::set<fs::path> written_by_script;
  for (storage::ArgumentFile& file : launch.files) {
    const fs::path path = fs::weakly_canonical(file.original);
    job.texts[path] = std::move(file.content);
    if (launcher::as_job_sees(file.original) != file.original) written_by_script.insert(path);
  }
  for (const auto& [path, text] : job.texts) {
    if (written_by_script.contains(path) || load_document(path).text == text) continue;
    refuse_if_comments_are_lost(path, text);
    const std::string bytes = read_file(path);
    job.patch[path] = {bytes, in_bytes_of(bytes, text)};
  }
  return job;
}

}  // namespace partune::tuner
