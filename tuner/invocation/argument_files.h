// The JSON, YAML and TOML files that a command reads: those on its command line, and those that
// they name.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/records.h"
#include "tuner/invocation/line.h"
#include "tuner/text/document.h"

namespace partune::tuner {

struct SourceFile {
  std::filesystem::path path;
  Document document;
  bool is_named = false;      // the command line leads to it
  bool is_settings = false;   // as opposed to data that merely happens to be JSON
  bool has_includes = false;  // it takes keys from other files
  // What the keys of its options start with: "fit." in LightningCLI's `--config FILE fit`.
  std::string section;

  bool may_be_data() const { return !is_settings && document.syntax == Syntax::kJson; }
};

// A text in a file that names another file.
struct FileLink {
  std::size_t from;
  std::size_t to;
  std::vector<std::size_t> place;  // the children to follow from the root
  bool is_relative_to_file;        // then a copy of the file must mend it
  bool is_include;
  std::filesystem::path
      other_file;  // if set, it names this one, which is no document, and not `to`
};

class ArgumentFiles {
 public:
  // Relative paths that the working directory lacks are looked for in `fallback_folder`.
  explicit ArgumentFiles(std::filesystem::path fallback_folder = {})
      : fallback_folder_(std::move(fallback_folder)) {}

  // Those on record, by their originals' paths. One that cannot be parsed is left out, since a
  // withheld value may be part of its syntax.
  explicit ArgumentFiles(std::span<const storage::ArgumentFile> recorded);

  // Reads a file that is to be edited, once however it is spelt. Throws InputError.
  std::size_t require(const std::filesystem::path& spelt);

  // Finds the files that the words name, and what those name in turn. Call it again after
  // require().
  void follow(std::span<const LineEntry> line);

  // The file that a word names, as a whole or after its "=".
  struct Named {
    std::size_t file = 0;
    std::size_t path_at = 0;
  };
  std::optional<Named> named_by(const std::string& word) const;
  std::optional<std::size_t> named_in(const storage::Place& place, const std::string& text) const;

  std::optional<std::size_t> find(const std::filesystem::path& path) const;
  std::size_t index_of(const std::filesystem::path& path) const { return find(path).value(); }
  const SourceFile& at(const std::filesystem::path& path) const { return files_[index_of(path)]; }

  const std::vector<SourceFile>& all() const { return files_; }
  std::vector<std::size_t> with_includes(std::size_t file) const;  // what counts most comes first
  const std::vector<FileLink>& links() const { return links_; }

  // The files that hold the script's own options, as opposed to those of DeepSpeed or a model.
  // Where two set a key, the earlier here counts.
  const std::vector<std::size_t>& recipes() const { return recipes_; }

  // The text of files of settings that cannot be edited, such as INI files, by their paths.
  const std::map<std::string, std::string>& foreign_files() const { return foreign_files_; }
  void add_foreign_file(const std::filesystem::path& path);  // if there is one

  // All that the words name of scripts, Python files and such files of settings.
  const std::vector<std::filesystem::path>& other_files() const { return other_files_; }

  // Why files that the command takes as settings could not be read.
  const std::set<std::string>& unreadable() const { return unreadable_; }

 private:
  std::optional<std::size_t> try_read(const std::filesystem::path& path, bool is_settings);
  void reach(std::size_t file, bool is_settings);
  std::optional<std::size_t> follow_word(const std::string& word, std::size_t path_at,
                                         const std::string& option);
  void find_links(std::size_t file, const Node& node, std::string_view key,
                  std::vector<std::size_t>& place);

  std::filesystem::path fallback_folder_;
  std::vector<SourceFile> files_;
  std::vector<FileLink> links_;
  std::vector<std::size_t> recipes_;
  std::map<std::string, std::string> foreign_files_;
  std::set<std::string> unreadable_;
  std::vector<std::filesystem::path> other_files_;
  std::map<std::string, Named> words_;
};

}  // namespace partune::tuner
