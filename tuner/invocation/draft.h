// The user's command plus edits, each with its reason. An edit keeps the place and the spelling
// that the user wrote, and a file keeps its comments and its order.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "tuner/invocation/invocation.h"
#include "tuner/invocation/line_draft.h"

namespace partune::tuner {

using storage::Edit;

class Draft {
 public:
  // Only a dimension may edit the settings of `searched`, which are as name_of() gives them. The
  // command must outlive the draft.
  explicit Draft(const Invocation& command, std::set<std::string> searched = {});

  void give_reason(Edit::Reason reason) { reason_ = reason; }  // for the edits that follow

  // Null removes the setting, unless `writes_null`, and a flag without operands is there
  // if the value is true. Throws std::invalid_argument if a file or a
  // JSON word has no place for the key.
  struct Manner {
    Operands operands = Operands::kOne;
    bool writes_null = false;
    bool creates_parents = true;
  };
  void set(const Place& place, const Node& value, const Manner& manner);

  // Wherever the command gives the option. If it gives none, in the file `home` or else as a flag.
  void set_option(std::string name, const Node& value, Operands operands,
                  const std::optional<std::string>& home);

  void append(const Words& words);

  // Shows `change` every value as it is now, and takes what it returns in its place. If it returns
  // nothing for a list or an object, it is shown the parts. A flag goes rather than being null or
  // false, since argparse's bool takes "False" for true.
  struct Seen {
    const Place& place;
    const std::string& key;  // dotted, and lists do not show in it. Empty for a word by itself
    const Node& value;
    std::string_view source;  // for messages
  };
  using Change = std::function<std::optional<Node>(const Seen&)>;
  void change_each(const Change& change, bool with_hydras_files);

  // An edit of another draft. Returns whether this command had the same value there.
  bool repeat(const Edit& edit);

  // Equal for all the places of one option.
  std::string name_of(const Place& place) const;
  bool is_decided(const Place& place) const;  // searched, or edited, be it to no effect

  bool has_flag(const std::string& name) const;

  const std::vector<Edit>& edits() const { return edits_; }  // also those of no effect
  const std::set<std::string>& left_alone() const {
    return left_alone_;
  }  // since they are searched

  void copy(std::size_t file);        // even if it is not edited
  void keep_edited_files_in_place();  // those so far get no copy

  // With the copies of files in that folder, and all that names them mended. It spends the draft.
  storage::Launch render(const std::filesystem::path& folder);

 private:
  bool may_edit(const Place& place);
  void note(Edit edit);
  Node& editable(std::size_t file);
  void set_key_in(Node& root, const Place& place, const Node& value, const Manner& manner);
  void set_json_word(std::size_t index, const Node& root);
  void change_entry(std::size_t index, const Change& change);
  std::optional<Node> changed_members(const Node& node, Place place, const std::string& prefix,
                                      bool enters_lists, const Change& change,
                                      bool is_in_list = false);
  std::filesystem::path destination(std::size_t file, const std::filesystem::path& folder) const;
  void mend_links(const std::filesystem::path& folder);

  const Invocation& command_;
  const std::set<std::string> searched_;
  Edit::Reason reason_ = Edit::Reason::kDimension;
  LineDraft line_;
  std::map<std::size_t, Node> roots_;  // of the files that have been edited
  std::set<std::size_t> copied_;
  std::set<std::size_t> in_place_;
  storage::Facts variables_;
  std::vector<Edit> edits_;
  std::set<std::string> left_alone_;
};

}  // namespace partune::tuner
