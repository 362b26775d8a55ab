// A command line while it is being edited. An entry that is removed keeps its place and spelling,
// in case a later edit brings it back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/invocation/line.h"

namespace partune::tuner {

// How many of the words after a flag are its own.
enum class Operands { kNone, kOne, kMany };

class LineDraft {
 public:
  explicit LineDraft(std::vector<LineEntry> entries);

  const std::vector<LineEntry>& entries() const { return entries_; }  // a removed one has no words
  Words words() const;

  // The last of that name, even if it has been removed.
  std::optional<std::size_t> find(const storage::Place& place) const;

  // Each returns what it did, with the words of the entry before and after. A null value removes
  // it, and an empty list leaves a flag bare.
  storage::Edit set(const storage::Place& place, const Node& value, Operands operands);
  storage::Edit set_at(std::size_t index, const Node& value, Operands operands);
  storage::Edit set_subcommand(const std::string& name, const std::string& choice);
  storage::Edit append(const Words& words);  // one setting, whatever the line says of it already

  void set_word(std::size_t index, std::size_t word_index, std::string word);

  // What one of those did to another line. Returns whether this one had the same words there.
  bool repeat(const storage::Edit& edit);

 private:
  struct Given {
    Words words;
    std::size_t taken = 0;  // by edits, from the start; the rest are only its neighbours
  };

  std::size_t add(const storage::Place& place);
  std::size_t insert(std::size_t index, LineEntry entry, Words given);
  Words spelt(std::size_t index, const Node& value) const;
  storage::Edit replace(std::size_t index, std::size_t taken, const Words& words);
  void remove_earlier(const storage::Place& place, std::size_t index, std::size_t most_words);

  std::vector<LineEntry> entries_;
  std::vector<Given> given_;  // for each entry
};

// The settings among words that are to be appended. `-o KEY=VALUE` is one.
std::vector<Words> split_into_settings(const Words& words);
storage::Place place_of_appended(const Words& setting);

}  // namespace partune::tuner
