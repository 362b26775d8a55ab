#include "tuner/record/withheld.h"

#include <re2/re2.h>

#include <algorithm>

#include "launcher/confine/job_sight.h"
#include "tuner/record/provenance.h"
#include "tuner/record/value_kinds.h"
#include "tuner/text/document.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

void add_scalars(const Node& node, std::set<std::string>& texts) {
  if (node.is_scalar()) texts.insert(node.text);
  for (const Node& child : node.children) add_scalars(child, texts);
}

std::string after_equals(const std::string& word) { return word.substr(word.find('=') + 1); }

// The "key: value" and "key = value" of JSON, YAML, TOML and their like, however they are nested.
void add_pairs_in(const std::string& text, std::vector<NamedValue>& settings) {
  static const RE2 pair(
      R"re(([\w.-]+)["']? *[:=] *(?:"([^"\\\n]+)"|'([^'\n]+)'|([^\s"',{}\[]+)))re", RE2::Latin1);
  constexpr int kMostRepeats = 4;  // more, and the file holds data
  std::map<std::string, int> counts;
  re2::StringPiece rest(text);
  for (std::string key, quoted, single, bare;
       RE2::FindAndConsume(&rest, pair, &key, &quoted, &single, &bare);) {
    if (++counts[key] <= kMostRepeats) settings.push_back({key, quoted + single + bare});
  }
}

// Of the words, and of the files that they lead to.
std::vector<NamedValue> settings_of_job(const Invocation& command) {
  std::vector<NamedValue> settings;
  for (const LineEntry& entry : command.line()) {
    const Node& value = entry.first_value();
    if (value.is_object()) add_pairs_in(join(entry.words, " "), settings);
    if (value.is_text() && !entry.name.empty())
      settings.push_back({entry.name.substr(entry.name.find_first_not_of('+')), value.text});
  }
  for (const SourceFile& file : command.files().all()) add_pairs_in(file.document.text, settings);
  for (const auto& [path, text] : command.files().foreign_files()) add_pairs_in(text, settings);
  for (const auto& [path, text] : read_settings_files(command)) add_pairs_in(text, settings);
  return settings;
}

bool can_be_referenced(const std::string& name) {
  static const RE2 identifier(R"([A-Za-z_]\w*)");
  return RE2::FullMatch(name, identifier);
}

}  // namespace

JobOrigin plain_origin(JobCommand job, const fs::path& fallback_folder) {
  launcher::Call call{job.head, launcher::current_environment(), fs::current_path()};
  std::ranges::copy(job.script_args, std::back_inserter(call.words));
  job.environment = call.environment;
  job.folder = call.folder;
  return {.inherited = call.environment,
          .typed = call,
          .job = job,
          .command = job.read(fallback_folder)};
}

Withheld::Withheld(const JobOrigin& origin, const std::string& spec_json) {
  const JobCommand& job = origin.job;
  std::vector<fs::path> folders{job.folder, origin.typed.folder};
  std::string shell_text = job.shell_text;
  for (const std::string& word : origin.typed.words) {
    const fs::path path = origin.typed.folder / word;
    if (!word.ends_with(".sh") || !is_readable_file(path)) continue;
    folders.push_back(path.parent_path());
    if (job.shell_text.empty()) shell_text += read_file(path) + "\n";  // each trial runs it whole
  }
  const ShellVariables shell(std::move(shell_text), folders);
  note_public_texts(origin, spec_json);
  add_inherited(origin, shell);
  add_set(origin.inherited, origin.typed.environment, ValueSource::kGiven);
  add_set(origin.typed.environment, job.environment, ValueSource::kScript);
  add_unexported(origin, shell);
  for (const auto& [name, value] : origin.inherited) seen_.push_back({name, value});
}

void Withheld::note_public_texts(const JobOrigin& origin, const std::string& spec_json) {
  if (!spec_json.empty()) {
    const Node spec = parse_document(spec_json, Syntax::kJson, "the tuner file").root;
    for (const char* key : {"custom_search_dim", "baseline"}) {
      if (const Node* searched = spec.find(key)) add_scalars(*searched, open_values_);
    }
  }
  const JobCommand& job = origin.job;
  public_text_ = job.folder.string() + "\n" + job.script;
  for (const Words* words : {&origin.typed.words, &job.head, &job.script_args}) {
    for (const std::string& word : *words) {
      const std::string value = after_equals(word);
      if (word.starts_with("--")) public_text_ += "\n" + word.substr(0, word.find('='));
      if (launcher::job_sees(job.folder / value)) public_text_ += "\n" + value;
      (is_numeric(value) ? open_values_ : whole_values_).insert(value);
    }
  }
}

// With EXPERIMENT=finetune in the environment, finetune.py is no secret.
bool Withheld::is_public(const std::string& value) const {
  return open_values_.contains(value) || public_text_.find(value) != std::string::npos;
}

bool Withheld::is_open(const std::string& name, const std::string& value) const {
  if (is_named_credential(name, value)) return false;
  return describes_session(name) || matters_to_speed(name, value) || is_ordinary(value) ||
         is_public(value);
}

// Returns the name that it goes by, which is another if `name` has a different value already.
std::string Withheld::add(std::string name, const std::string& value, ValueSource source) {
  // PRODUCT=PyTorch, which nothing reads, is no reason to hide that word in every file.
  static const RE2 plain_word("[A-Za-z]{1,12}");
  const bool is_coincidence = source == ValueSource::kInherited && !whole_values_.contains(value) &&
                              RE2::FullMatch(value, plain_word) && reads_as_words(value);
  const bool is_masked = is_named_credential(name, value) ||
                         !(is_open(name, value) || is_numeric(value) || is_coincidence);
  if (!can_be_referenced(name)) name = variable_name_for(name);
  while (values_.contains(name) && values_.at(name).value != value) name += kSecondValueSuffix;
  if (values_.emplace(name, WithheldValue{value, source}).second && is_masked)
    mask_.add(name, value);
  return name;
}

// Even an ordinary value is withheld here, since the job will find it in the environment again.
void Withheld::add_inherited(const JobOrigin& origin, const ShellVariables& shell) {
  const std::string& code = origin.command.script().text;
  const auto is_read = [&](const std::string& name) {
    // An export of the very value that we inherited shows no other trace.
    const bool is_restated =
        shell.assigns(name) &&
        launcher::lookup(origin.job.environment, name) == origin.inherited.at(name);
    return is_restated || shell.uses(name) || code.find('"' + name + '"') != std::string::npos ||
           code.find('\'' + name + '\'') != std::string::npos;
  };
  // Of several variables with one value, the one that the job reads gives it its name.
  for (const ValueSource source : {ValueSource::kRead, ValueSource::kInherited}) {
    for (const auto& [name, value] : origin.inherited) {
      if (name.starts_with("BASH_FUNC_") || describes_session(name) ||
          matters_to_speed(name, value) || is_read(name) != (source == ValueSource::kRead))
        continue;
      add(name, value, source);
    }
  }
}

void Withheld::add_set(const launcher::Environment& before, const launcher::Environment& after,
                       ValueSource source) {
  for (const auto& [name, value] : after) {
    if (launcher::lookup(before, name) == value || name.starts_with("BASH_FUNC_")) continue;
    seen_.insert(seen_.begin(), {name, value});
    if (is_open(name, value)) continue;
    // `export A=$B` needs nothing but B.
    const std::vector<TextPiece> pieces = split_at_references(mask_.hide(value));
    const bool is_known = pieces.size() == 1 && pieces.front().is_name;
    names_[{name, value}] = is_known ? pieces.front().text : add(name, value, source);
  }
}

void Withheld::add_unexported(const JobOrigin& origin, const ShellVariables& shell) {
  const JobCommand& job = origin.job;
  const std::string typed = join(origin.typed.words, " ");
  const auto add_if_exposed = [&](const std::string& name, const std::string& value) {
    seen_.push_back({name, value});
    if (is_open(name, value) || (is_numeric(value) && !is_named_credential(name, value)) ||
        mask_.hide(value) != value)
      return;
    const bool was_typed = job.shell_text.empty() || (typed.find(value) != std::string::npos);
    add(name, value, was_typed ? ValueSource::kGiven : ValueSource::kScript);
  };
  for (const auto& [name, value] : shell.from_files()) add_if_exposed(name, value);
  // What a script spells out is as public as the script, unless it looks like a key.
  for (const auto& [name, value] : shell.written()) {
    const bool is_one_word = value.find_first_of(" \n") == std::string::npos;
    if ((is_one_word && !reads_as_words(value)) || is_named_credential(name, value))
      add_if_exposed(name, value);
  }
  // The typed line is stored, and may give the script a key that the job never sees.
  const std::string passed_on = join(job.head, " ") + " " + join(job.script_args, " ");
  for (std::size_t at = 1; !job.shell_text.empty() && at < origin.typed.words.size(); ++at) {
    const std::string& word = origin.typed.words[at];
    const std::string value = after_equals(word);
    const std::string setting =
        value != word ? word.substr(0, word.find('=')) : origin.typed.words[at - 1];
    if (passed_on.find(value) != std::string::npos || value.find(' ') != std::string::npos)
      continue;
    if (setting.starts_with('-') && is_named_credential(setting, value)) {
      add_if_exposed(variable_name_for(setting), value);
    } else if (!reads_as_words(value)) {
      add_if_exposed("ARGUMENT_" + std::to_string(at), value);
    }
  }
  std::vector<std::string> exported;
  for (const auto& [name, value] : job.environment) exported.push_back(name);
  const std::vector<NamedValue> settings = settings_of_job(origin.command);
  for (const auto& [name, value] : shell.from_elsewhere(settings, exported))
    add_if_exposed(name, value);

  // The user's own shell may have expanded a variable that we never see.
  static const RE2 login(R"(://[^\s:/@]*:([^\s/@$<{][^\s/@]*)@)", RE2::Latin1);
  for (const auto& [setting, value] : settings) {
    if (is_named_credential(setting, value)) add_if_exposed(variable_name_for(setting), value);
    if (std::string password; RE2::PartialMatch(value, login, &password))
      add_if_exposed(variable_name_for(setting) + "_PASSWORD", password);
    // A signed URL is a credential, whatever its parameters are called.
    static const RE2 parameter(R"([?&]([\w.-]+)=([^&#\s]+))", RE2::Latin1);
    re2::StringPiece query(value.find("://") == std::string::npos ? std::string_view() : value);
    for (std::string name, text; RE2::FindAndConsume(&query, parameter, &name, &text);) {
      if (is_named_credential(name, text) || !reads_as_words(text))
        add_if_exposed(variable_name_for(setting + "_" + name), text);
    }
  }
}

std::string Withheld::stored_value(const std::string& name, const std::string& value) const {
  const auto found = names_.find({name, value});
  return found == names_.end() ? mask_.hide(value) : reference_to(found->second);
}

std::vector<storage::Launch> hidden(std::vector<storage::Launch> launches, const Mask& mask) {
  for (storage::Launch& launch : launches) {
    launch =
        with_each_text(std::move(launch), [&](const std::string& text) { return mask.hide(text); });
  }
  return launches;
}

std::vector<storage::Launch> revealed(std::vector<storage::Launch> launches,
                                      const storage::Facts& values) {
  for (storage::Launch& launch : launches) {
    launch = with_each_text(std::move(launch),
                            [&](const std::string& text) { return with_values(text, values); });
  }
  return launches;
}

}  // namespace partune::tuner
