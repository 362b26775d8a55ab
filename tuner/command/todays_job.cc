#include "tuner/command/todays_job.h"

#include <algorithm>

#include "tuner/text/document.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

std::string_view flag_before(const Words& words, std::size_t at) {
  return at > 0 && is_flag(words[at - 1]) ? std::string_view(words[at - 1]) : "";
}

// What the candidate has left as it was follows the script.
void follow_todays_values(Node& tuned, const Node& own, const Node& today) {
  if (!tuned.is_object() || !own.is_object() || !today.is_object()) {
    if (to_compact_json(tuned) == to_compact_json(own)) tuned = today;
    return;
  }
  for (Node& member : tuned.children) {
    const Node* before = own.find(member.key);
    const Node* now = today.find(member.key);
    if (before != nullptr && now != nullptr) follow_todays_values(member, *before, *now);
  }
}

// Returns whether the copy has changed.
bool follow_todays_file(storage::ArgumentFile& copy, const std::string& own_content) {
  if (!is_readable_file(copy.original) || read_file(copy.original) == own_content) return false;
  const Document today = load_document(copy.original);
  Node root = parse_document(copy.content, today.syntax, copy.path).root;
  follow_todays_values(root, parse_document(own_content, today.syntax, copy.original).root,
                       today.root);
  copy.content = write_document(root, today.syntax);
  return true;
}

std::string value_in_word(const std::string& word) {
  return is_flag(word) ? word.substr(word.find('=') + 1) : word;
}

}  // namespace

std::optional<storage::Launch> carry_over(storage::Launch tuned, const OwnJob& own,
                                          const Words& todays_args, const fs::path& folder) {
  const Words& before = own.script_args;
  if (todays_args.size() < before.size()) return std::nullopt;
  const Words given = tuned.script_args;
  std::vector<std::string> own_contents;
  own_contents.reserve(tuned.files.size());
  for (const storage::ArgumentFile& file : tuned.files) {
    const auto content = own.argument_files.find(fs::proximate(file.original));
    own_contents.push_back(content == own.argument_files.end() ? "" : content->second);
  }

  for (std::size_t at = 0; at < before.size(); ++at) {
    const std::string& now = todays_args[at];
    if (now == before[at]) continue;
    if (is_flag(now) && now.substr(0, now.find('=')) != before[at].substr(0, before[at].find('=')))
      return std::nullopt;
    const auto copy =
        std::ranges::find(tuned.files, value_in_word(before[at]), &storage::ArgumentFile::original);
    bool is_placed = copy != tuned.files.end();
    if (is_placed) copy->original = value_in_word(now);
    for (std::size_t index = 0; index < given.size(); ++index) {
      if (given[index] != before[at] || flag_before(given, index) != flag_before(before, at))
        continue;
      tuned.script_args[index] = now;
      if (tuned.output_dir == value_in_word(before[at])) tuned.output_dir = value_in_word(now);
      is_placed = true;
    }
    // A trial has an output folder of its own in place of the script's.
    if (!is_placed && tuned.is_final) return std::nullopt;
  }
  // As a script adds --resume when it starts its job again.
  tuned.script_args.insert(tuned.script_args.end(), todays_args.begin() + std::ssize(before),
                           todays_args.end());

  for (std::size_t at = 0; at < tuned.files.size(); ++at) {
    storage::ArgumentFile& copy = tuned.files[at];
    if (own_contents[at].empty() || copy.path == copy.original ||
        !follow_todays_file(copy, own_contents[at]))
      continue;
    const fs::path path = folder / checksum(copy.content) / fs::path(copy.path).filename();
    for (std::string& word : tuned.script_args) {
      if (word.ends_with(copy.path)) word.replace(word.size() - copy.path.size(), word.npos, path);
    }
    copy.path = path;
  }
  return tuned;
}

}  // namespace partune::tuner
