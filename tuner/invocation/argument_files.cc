#include "tuner/invocation/argument_files.h"

#include <algorithm>
#include <utility>

#include "launcher/confine/job_sight.h"
#include "tuner/invocation/names.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/field.h"
#include "tuner/text/files.h"
#include "tuner/text/mask.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFiles = 64;  // that are read without being asked for

bool is_include_key(std::string_view key) {
  constexpr std::string_view kKeys[] = {"_base_",   "_BASE_",  "__base__", "base",
                                        "includes", "include", "extends"};
  return std::ranges::count(kKeys, key) > 0;
}

bool names_settings(std::string_view option) {
  const std::string name = to_lower(option);
  const auto is_in_name = [&](const char* part) { return name.find(part) != std::string::npos; };
  return name == "-c" ||
         std::ranges::any_of(std::array{"conf", "cfg", "args", "params", "deepspeed"}, is_in_name);
}

bool names_recipe(std::string_view option) {
  const std::string_view last_part = option.substr(option.rfind('.') + 1);
  return std::ranges::any_of(
      std::array{"c", "cfg", "conf", "config", "config_file", "config_path", "config_yaml", "args",
                 "args_file", "recipe", "yaml", "yaml_file"},
      [&](const char* name) { return same_option(last_part, name); });
}

// Of a file that stands before a subcommand and has a section for it. `word_count` of the first
// entry's words have been passed.
std::string section_of(const Node& root, std::span<const LineEntry> rest, std::size_t word_count) {
  for (const LineEntry& entry : rest) {
    const std::size_t first =
        std::max<std::size_t>(std::exchange(word_count, 0), entry.name.empty() ? 0 : 2);
    for (std::size_t at = first; at < entry.words.size(); ++at) {
      const Node* section = root.find(entry.words[at]);
      if (section != nullptr && section->is_object()) return entry.words[at] + ".";
    }
  }
  return "";
}

bool has_foreign_extension(const fs::path& path) {
  return launcher::is_listed(path.extension().native(), ".ini,.cfg,.conf,.gin,.args,.py");
}

}  // namespace

ArgumentFiles::ArgumentFiles(std::span<const storage::ArgumentFile> recorded) {
  for (const storage::ArgumentFile& file : recorded) {
    if (file.original.ends_with(".py")) continue;  // our own, which names no other
    try {
      files_.push_back({file.original,
                        parse_document(file.content, syntax_of(file.original), file.path),
                        /*is_named=*/true, /*is_settings=*/true});
    } catch (const InputError&) {
      if (referenced_names(file.content).empty()) throw;
    }
  }
}

std::size_t ArgumentFiles::require(const fs::path& spelt) {
  const fs::path path = resolve_path(spelt, fallback_folder_);
  if (const auto known = find(path)) {
    files_[*known].is_settings = true;
    return *known;
  }
  Document document = load_document(path);
  if (!document.root.is_object()) {
    throw InputError(path.string() +
                     " is given as an argument file, so it must hold keys and values");
  }
  files_.push_back({.path = path, .document = std::move(document), .is_settings = true});
  return files_.size() - 1;
}

void ArgumentFiles::follow(std::span<const LineEntry> line) {
  links_.clear();
  recipes_.clear();
  other_files_.clear();
  for (SourceFile& file : files_) file.is_named = false;
  for (std::size_t index = 0; index < line.size(); ++index) {
    const LineEntry& entry = line[index];
    const std::size_t first_value = entry.name.empty() || entry.value_at() > 0 ? 0 : 1;
    for (std::size_t at = first_value; at < entry.words.size(); ++at) {
      const std::string option = at == first_value ? entry.name : "";
      const auto file = follow_word(entry.words[at], entry.value_at(), option);
      if (!file || !(option.empty() || names_recipe(option))) continue;
      files_[*file].section = section_of(files_[*file].document.root, line.subspan(index), at + 1);
      const std::vector<std::size_t> parts = with_includes(*file);
      std::erase_if(recipes_,
                    [&](std::size_t each) { return std::ranges::count(parts, each) > 0; });
      recipes_.insert(recipes_.begin(), parts.begin(), parts.end());
    }
  }
}

std::optional<std::size_t> ArgumentFiles::follow_word(const std::string& word, std::size_t path_at,
                                                      const std::string& option) {
  if (word.starts_with('@')) add_foreign_file(word.substr(1));  // argparse's file of flags
  const bool is_settings = option.empty() || names_settings(option);
  const fs::path path = resolve_path(word.substr(path_at), fallback_folder_);
  const bool is_foreign = has_foreign_extension(path);
  if ((is_foreign || path.extension() == ".sh" || path.extension() == ".toml") &&
      is_readable_file(path))
    other_files_.push_back(path.lexically_normal());
  const std::optional<std::size_t> file = try_read(path, is_settings);
  if (file) {
    words_[word] = {*file, path_at};
    reach(*file, is_settings);
  } else if (names_recipe(option) ||
             (is_settings && (is_foreign || has_document_extension(path)))) {
    add_foreign_file(path);
  }
  return file;
}

std::vector<std::size_t> ArgumentFiles::with_includes(std::size_t file) const {
  std::vector<std::size_t> parts;
  for (std::vector<std::size_t> waiting{file}; !waiting.empty();) {
    const std::size_t part = waiting.back();
    waiting.pop_back();
    if (std::ranges::count(parts, part) > 0) continue;
    parts.push_back(part);
    for (const FileLink& link : links_) {
      if (link.from == part && link.is_include) waiting.push_back(link.to);
    }
  }
  return parts;
}

void ArgumentFiles::add_foreign_file(const fs::path& path) try {
  if (launcher::job_sees_file(path)) foreign_files_[path] = read_text_file(path, kMostDocumentMib);
} catch (const InputError&) {
  return;  // data, going by its size or its bytes
}

std::optional<ArgumentFiles::Named> ArgumentFiles::named_by(const std::string& word) const {
  const auto found = words_.find(word);
  return found == words_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> ArgumentFiles::named_in(const storage::Place& place,
                                                   const std::string& text) const {
  const std::optional<std::size_t> file = find(resolve_path(text, fallback_folder_));
  return file || place.form != storage::Place::kFile
             ? file
             : find(fs::path(place.name).parent_path() / text);
}

std::optional<std::size_t> ArgumentFiles::find(const fs::path& path) const {
  const auto by_spelling = std::ranges::find(files_, path, &SourceFile::path);
  if (by_spelling != files_.end()) return by_spelling - files_.begin();
  std::error_code ignored;
  for (std::size_t index = 0; index < files_.size(); ++index) {
    if (fs::equivalent(launcher::as_job_sees(files_[index].path), launcher::as_job_sees(path),
                       ignored))
      return index;
  }
  return std::nullopt;
}

std::optional<std::size_t> ArgumentFiles::try_read(const fs::path& path, bool is_settings) {
  if (!launcher::job_sees_file(path)) return std::nullopt;
  if (const auto known = find(path)) return known;
  if (!has_document_extension(path) || files_.size() >= kMostFiles) return std::nullopt;
  try {
    Document document = load_document(path);
    if (!document.root.is_object()) return std::nullopt;
    files_.push_back({.path = path, .document = std::move(document)});
    return files_.size() - 1;
  } catch (const InputError& error) {
    if (is_settings) unreadable_.insert(error.what());
    return std::nullopt;
  }
}

void ArgumentFiles::reach(std::size_t file, bool is_settings) {
  files_[file].is_settings |= is_settings;
  if (std::exchange(files_[file].is_named, true)) return;
  const Node root = files_[file].document.root;  // files_ grows meanwhile
  std::vector<std::size_t> place;
  find_links(file, root, "", place);
}

void ArgumentFiles::find_links(std::size_t file, const Node& node, std::string_view key,
                               std::vector<std::size_t>& place) {
  for (std::size_t index = 0; index < node.children.size(); ++index) {
    const Node& child = node.children[index];
    place.push_back(index);
    find_links(file, child, node.is_object() ? child.key : key, place);
    place.pop_back();
  }
  if (!node.is_text() || (files_[file].may_be_data() && !has_document_extension(node.text)) ||
      !fs::path(node.text).has_extension())
    return;
  // A name that works only from the file's own folder must be mended in a copy, like an include.
  const fs::path beside = files_[file].path.parent_path() / node.text;
  if (!has_document_extension(node.text)) {
    if (launcher::job_sees_file(beside) && !launcher::job_sees(node.text))
      links_.push_back({file, file, place, /*is_relative_to_file=*/true, false, beside});
    return;
  }
  const bool is_include = is_include_key(key) && launcher::job_sees(beside);
  const bool is_relative_to_file = is_include || !launcher::job_sees(node.text);
  const fs::path path = is_relative_to_file && launcher::job_sees(beside)
                            ? beside
                            : resolve_path(node.text, fallback_folder_);
  const bool is_settings = is_include || names_settings(key);
  const std::optional<std::size_t> target = try_read(path, is_settings);
  if (!target) return;
  files_[file].has_includes |= is_include;
  links_.push_back({file, *target, place, is_relative_to_file, is_include});
  reach(*target, is_settings);
}

}  // namespace partune::tuner
