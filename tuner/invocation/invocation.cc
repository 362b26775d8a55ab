#include "tuner/invocation/invocation.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "tuner/invocation/names.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

GivenSetting setting_on_line(const LineEntry& entry) {
  const bool is_a_flag = entry.form == LineEntry::Form::kFlag;
  return {.place = {is_a_flag ? Place::kFlag : Place::kOverride, entry.name},
          .name = entry.name,
          .value = entry.first_value(),
          .is_bare_flag = entry.value.kind == Node::Kind::kBool};
}

// Keeps out a setting that an earlier one overrules, by its name or by that of its section.
class Precedence {
 public:
  bool admits(const GivenSetting& setting) {
    const std::string name = plain_name(setting.name);
    for (auto dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      const auto section = is_null_.find(name.substr(0, dot));
      if (section != is_null_.end() && section->second) return false;
    }
    return is_null_.emplace(name, setting.value.is_null() || setting.value.text == "null").second;
  }

 private:
  std::unordered_map<std::string, bool> is_null_;
};

std::optional<Node> value_in_file(const std::string& path, const std::string& key) try {
  ArgumentFiles files;
  const std::size_t file = files.require(path);
  for (const auto& [each, value] : members_below(files.all()[file].document.root)) {
    if (each == key) return *value;
  }
  return std::nullopt;
} catch (const InputError&) {
  return std::nullopt;  // the job will say what is wrong with it
}

}  // namespace

Invocation::Invocation(Source source)
    : source_(std::move(source)),
      script_(read_script(source_.script)),
      line_(split_line(source_.args)),
      files_(source_.fallback_folder),
      hydra_(read_hydra_config(script_, line_)) {
  follow_also({});
  // HfArgumentParser finds it by itself.
  files_.add_foreign_file(std::filesystem::path(source_.script).replace_extension(".args"));
  list_settings();
}

Invocation::Invocation(const storage::Launch& launch)
    : source_{.args = launch.script_args}, line_(split_line(source_.args)), files_(launch.files) {}

void Invocation::follow_also(const Words& further_words) {
  std::vector<LineEntry> entries = line_;
  std::ranges::move(split_line(further_words), std::back_inserter(entries));
  // Hydra looks this name up in its own folders, so it cannot be that of a copy.
  std::erase_if(entries, [&](const LineEntry& entry) {
    return hydra_.is_used && (same_option(entry.name, "config_name") || entry.name == "-cn");
  });
  files_.follow(entries);
}

void Invocation::list_settings() {
  Precedence precedence;
  const auto add = [&](GivenSetting setting) {
    if (precedence.admits(setting)) settings_.push_back(std::move(setting));
  };
  for (const LineEntry& entry : std::views::reverse(line_)) {
    if (entry.form != LineEntry::Form::kLoneWord) add(setting_on_line(entry));
  }
  for (const std::size_t index : files_.recipes()) {
    const SourceFile& file = files_.all()[index];
    for (const auto& [key, value] : members_below(file.document.root)) {
      if (key.starts_with(file.section))
        add({{Place::kFile, file.path, key}, key.substr(file.section.size()), *value});
    }
  }
  for (const Node& setting : hydra_.settings) {
    if (setting.is_scalar() && setting.text.find("${") == std::string::npos)
      add({{Place::kOverride, setting.key}, setting.key, setting});
  }
  std::vector<std::size_t> listed_files = files_.recipes();
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows
  for (std::size_t at = 0; at < settings_.size(); ++at) {
    if (settings_[at].value.is_object() || has_document_extension(settings_[at].value.text))
      list_inside(GivenSetting(settings_[at]), listed_files);
  }
}

void Invocation::list_inside(const GivenSetting& holder, std::vector<std::size_t>& listed_files) {
  const auto add_members = [&](const Node& object, Place place) {
    for (const auto& [key, value] : members_below(object)) {
      place.key = key;
      settings_.push_back({place, plain_name(holder.name) + "." + key, *value, /*is_inside=*/true});
    }
  };
  if (holder.value.is_object() && holder.place.key.empty())
    add_members(holder.value, {Place::kJsonWord, holder.name});
  const std::optional<std::size_t> named = files_.named_in(holder.place, holder.value.text);
  if (!named || std::ranges::count(listed_files, *named) > 0) return;
  for (const std::size_t index : files_.with_includes(*named)) {
    const SourceFile& file = files_.all()[index];
    listed_files.push_back(index);
    if (!file.may_be_data()) add_members(file.document.root, {Place::kFile, file.path});
  }
}

std::optional<GivenSetting> Invocation::find(const std::string& name) const {
  auto found = std::ranges::find_if(
      settings_, [&](const GivenSetting& each) { return names_option(each.name, name); });
  if (found == settings_.end()) {
    found = std::ranges::find_if(settings_, [&](const GivenSetting& each) {
      return each.is_inside && same_option(each.place.key, name) &&
             (each.place.form == Place::kJsonWord || files_.at(each.place.name).is_settings);
    });
  }
  if (found != settings_.end()) return *found;
  const std::string variable = name.substr(0, name.find('.'));
  const auto value = launcher::lookup(source_.environment, variable);
  if (!value || variable != launcher::to_upper(variable)) return std::nullopt;
  const std::optional<Node> node = variable == name
                                       ? Node::from_value(*value)
                                       : value_in_file(*value, name.substr(variable.size() + 1));
  if (!node) return std::nullopt;
  return GivenSetting{{Place::kVariable, name}, name, *node};
}

std::optional<GivenSetting> Invocation::find_option(const std::string& name) const {
  const GivenSetting* by_last_part = nullptr;
  for (const GivenSetting& each : settings_) {
    if (names_option(each.name, name)) return each;
    const auto is_its_entry = [&](const LineEntry& entry) { return entry.name == each.name; };
    if (by_last_part == nullptr && each.place.key.empty() && key_matches(each.name, name) &&
        std::ranges::any_of(line_, is_its_entry))
      by_last_part = &each;
  }
  return by_last_part ? std::optional(*by_last_part) : std::nullopt;
}

std::optional<std::string> Invocation::leading_file() const {
  for (const LineEntry& entry : std::span(line_).first(std::min<std::size_t>(2, line_.size()))) {
    if (entry.form != LineEntry::Form::kLoneWord) break;
    if (has_document_extension(entry.words.front())) return entry.words.front();
  }
  return std::nullopt;
}

}  // namespace partune::tuner
