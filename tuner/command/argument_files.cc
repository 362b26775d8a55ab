#include "tuner/command/argument_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "launcher/confine/job_sight.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/field.h"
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

// Of a file that stands before a subcommand and has a section for it.
std::string section_of(const Node& root, const Words& words, std::size_t file_word) {
  for (std::size_t at = file_word + 1; at < words.size(); ++at) {
    const bool is_value = is_flag(words[at - 1]) && words[at - 1].find('=') == std::string::npos;
    const Node* section = root.find(words[at]);
    if (!is_value && section && section->is_object()) return words[at] + ".";
  }
  return "";
}

bool has_settings_extension(const fs::path& path) {
  constexpr std::string_view kOthers[] = {".toml", ".ini", ".cfg", ".conf", ".gin", ".args", ".py"};
  return has_document_extension(path) || std::ranges::count(kOthers, path.extension().string()) > 0;
}

}  // namespace

const Node* SourceFile::option(const std::string& name) const {
  return find_key(document.root, section + name);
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

void ArgumentFiles::follow(const Words& words) {
  links_.clear();
  recipes_.clear();
  for (SourceFile& file : files_) file.is_named = false;
  std::vector<std::size_t> named_recipes;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string& word = words[index];
    if (word.starts_with('@')) add_foreign_file(word.substr(1));  // argparse's file of flags
    const bool follows_flag = index > 0 && words[index - 1].starts_with('-');
    for (const std::size_t offset : {std::size_t{0}, word.find('=') + 1}) {
      const std::string option = offset > 0     ? word.substr(0, offset - 1)
                                 : follows_flag ? words[index - 1]
                                                : "";
      const bool is_recipe = option.empty() || names_recipe(option);
      const bool is_settings = option.empty() || names_settings(option);
      const fs::path path = resolve_path(word.substr(offset), fallback_folder_);
      const auto file = try_read(path, is_settings);
      if (!file) {
        if (names_recipe(option) || (is_settings && has_settings_extension(path)))
          add_foreign_file(path);
        continue;
      }
      words_[word] = {*file, offset};
      reach(*file, is_settings);
      if (is_recipe) {
        named_recipes.push_back(*file);
        files_[*file].section = section_of(files_[*file].document.root, words, index);
      }
      break;
    }
  }
  std::for_each(named_recipes.rbegin(), named_recipes.rend(),
                [&](std::size_t file) { add_recipe(file); });
}

void ArgumentFiles::add_recipe(std::size_t file) {
  if (std::ranges::count(recipes_, file) > 0) return;
  recipes_.push_back(file);
  std::for_each(links_.rbegin(), links_.rend(), [&](const FileLink& link) {
    if (link.from == file && link.is_include) add_recipe(link.to);
  });
}

void ArgumentFiles::add_foreign_file(const fs::path& path) try {
  if (launcher::job_sees_file(path)) foreign_files_[path] = read_text_file(path, kMostDocumentMib);
} catch (const InputError&) {
  return;  // data, going by its size or its bytes
}

std::optional<std::pair<std::size_t, std::size_t>> ArgumentFiles::named_by(
    const std::string& word) const {
  const auto found = words_.find(word);
  return found == words_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> ArgumentFiles::find(const fs::path& path) const {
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
  if (!node.is_text() || !has_document_extension(node.text)) return;
  // A name that works only from the file's own folder must be mended in a copy, like an include.
  const fs::path beside = files_[file].path.parent_path() / node.text;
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

const Node* find_key(const Node& root, std::string_view key) {
  const std::size_t dot = key.find('.');
  if (const Node* whole = root.find(key); whole || dot == std::string_view::npos) return whole;
  const Node* parent = root.find(key.substr(0, dot));
  return parent ? find_key(*parent, key.substr(dot + 1)) : nullptr;
}

void erase_key(Node& root, std::string_view key) {
  const std::size_t dot = key.find('.');
  if (root.find(key) || dot == std::string_view::npos) return root.erase(key);
  if (Node* parent = root.find(key.substr(0, dot))) erase_key(*parent, key.substr(dot + 1));
}

void set_key(Node& root, std::string_view key, Node value, bool creates_parents) {
  const std::size_t dot = key.find('.');
  if (root.find(key) || dot == std::string_view::npos) {
    root.set(key, std::move(value));
    return;
  }
  const std::string_view name = key.substr(0, dot);
  Node* parent = root.find(name);
  if (parent ? parent->is_null() : creates_parents) parent = &root.set(name, Node::object());
  if (parent == nullptr) {
    std::vector<std::string> keys;
    keys.reserve(root.children.size());
    for (const Node& member : root.children) keys.push_back(member.key);
    throw std::invalid_argument(fmt::format("there is no \"{}\"{}", name, suggestion(name, keys)));
  }
  if (!parent->is_object()) {
    throw std::invalid_argument(fmt::format("\"{}\" does not hold keys and values", name));
  }
  set_key(*parent, key.substr(dot + 1), std::move(value), creates_parents);
}

}  // namespace partune::tuner
