#include "tuner/invocation/line_draft.h"

#include <algorithm>
#include <ranges>

#include "tuner/invocation/names.h"

namespace partune::tuner {
namespace {

using storage::Edit;
using storage::Place;
using Form = LineEntry::Form;

constexpr std::size_t kAllWords = SIZE_MAX;

std::size_t most_words_for(Operands operands) {
  return operands == Operands::kMany ? kAllWords : operands == Operands::kOne ? 2 : 1;
}

bool is_entry_of(const LineEntry& entry, const Place& place) {
  return entry.form == (place.form == Place::kFlag ? Form::kFlag : Form::kOverride) &&
         names_option(entry.name, place.name);
}

bool has_equals(const Words& words) {
  return !words.empty() && words.front().find('=') != std::string::npos;
}

}  // namespace

LineDraft::LineDraft(std::vector<LineEntry> entries) : entries_(std::move(entries)) {
  for (const LineEntry& entry : entries_) given_.push_back({entry.words});
}

Words LineDraft::words() const {
  Words all;
  for (const LineEntry& entry : entries_) std::ranges::copy(entry.words, std::back_inserter(all));
  return all;
}

std::optional<std::size_t> LineDraft::find(const Place& place) const {
  for (std::size_t index = entries_.size(); index-- > 0;) {
    if (is_entry_of(entries_[index], place)) return index;
  }
  return std::nullopt;
}

std::size_t LineDraft::insert(std::size_t index, LineEntry entry, Words given) {
  entries_.insert(entries_.begin() + index, std::move(entry));
  given_.insert(given_.begin() + index, {std::move(given)});
  return index;
}

// Hydra refuses overrides on both sides of a flag, so a new one joins the others.
std::size_t LineDraft::add(const Place& place) {
  if (place.form == Place::kFlag)
    return insert(place_for_new_flag(entries_), {Form::kFlag, place.name}, {});
  const auto last =
      std::ranges::find(entries_ | std::views::reverse, Form::kOverride, &LineEntry::form);
  return insert(last == entries_.rend() ? entries_.size() : last.base() - entries_.begin(),
                {Form::kOverride, place.name}, {});
}

// As the user has spelt this entry, or else those of its form.
Words LineDraft::spelt(std::size_t index, const Node& value) const {
  const LineEntry& entry = entries_[index];
  const Words& given = given_[index].words;
  bool has_joined = has_equals(given) || (!given.empty() && given.front().starts_with('~'));
  bool has_parted = !given.empty() && !has_joined;
  for (std::size_t other = 0; given.empty() && other < entries_.size(); ++other) {
    const Words& words = given_[other].words;
    if (entries_[other].form != entry.form) continue;
    has_joined |= has_equals(words);
    has_parted |= words.size() > 1;
  }
  const bool is_a_flag = entry.form == Form::kFlag;
  Words words = is_a_flag ? to_words(value) : Words{to_word(value)};
  if (value.is_scalar() && (has_equals(given) || given.size() > 1))
    words = {
        to_word_like(has_equals(given) ? given[0].substr(entry.name.size() + 1) : given[1], value)};
  if (given == Words{entry.name} && is_a_flag && value.kind == Node::Kind::kBool &&
      is_truthy(value))
    return given;
  const std::string name = entry.name.starts_with('~') ? entry.name.substr(1) : entry.name;
  if (words.size() == 1 && !has_parted && (has_joined || !is_a_flag))
    return {name + "=" + words[0]};
  words.insert(words.begin(), name);
  return words;
}

Edit LineDraft::replace(std::size_t index, std::size_t taken, const Words& words) {
  LineEntry& entry = entries_[index];
  Given& given = given_[index];
  taken = std::clamp(taken, given.taken, given.words.size());
  const auto neighbours = given.words.begin() + (given.taken = taken);
  Edit edit{.place = {entry.form == Form::kFlag ? Place::kFlag : Place::kOverride, entry.name},
            .before = {entry.words.begin(), entry.words.end() - (given.words.end() - neighbours)},
            .after = words};
  entry.value = words.empty() ? Node{} : split_line(words).back().value;
  entry.words = words;
  entry.words.insert(entry.words.end(), neighbours, given.words.end());
  return edit;
}

void LineDraft::remove_earlier(const Place& place, std::size_t index, std::size_t most_words) {
  while (index-- > 0) {
    if (is_entry_of(entries_[index], place)) replace(index, most_words, {});
  }
}

Edit LineDraft::set_at(std::size_t index, const Node& value, Operands operands) {
  const bool is_a_flag = entries_[index].form == Form::kFlag;
  Words& given = given_[index].words;
  // As in --optim_args beta=0.9, a flag's value may look like an override.
  const bool takes_next = is_a_flag && given == Words{entries_[index].name} && value.is_text() &&
                          given_[index].taken == 0 && index + 1 < entries_.size() &&
                          entries_[index + 1].form == Form::kOverride &&
                          has_equals(entries_[index + 1].words);
  if (takes_next) {
    entries_[index].words.push_back(given.emplace_back(entries_[index + 1].words.front()));
    replace(index + 1, kAllWords, {});
  }
  return replace(index, is_a_flag ? most_words_for(operands) : kAllWords,
                 value.is_null() ? Words{} : spelt(index, value));
}

Edit LineDraft::set(const Place& place, const Node& value, Operands operands) {
  const std::optional<std::size_t> found = find(place);
  if (!found && value.is_null()) return {.place = place};
  const std::size_t index = found ? *found : add(place);
  Edit edit = set_at(index, value, operands);
  if (edit.after != edit.before)
    remove_earlier(place, index, place.form == Place::kFlag ? most_words_for(operands) : kAllWords);
  return edit;
}

void LineDraft::set_word(std::size_t index, std::size_t word_index, std::string word) {
  Words& words = entries_[index].words;
  Given& given = given_[index];
  if (const std::size_t from_end = words.size() - word_index;
      from_end <= given.words.size() - given.taken)
    given.words[given.words.size() - from_end] = word;
  words[word_index] = std::move(word);
}

// The flags "--name.key" are those of the old choice, and go with it.
Edit LineDraft::set_subcommand(const std::string& name, const std::string& choice) {
  Edit edit{.place = {Place::kSubcommand, name}, .after = {name + ":" + choice}};
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    const LineEntry& entry = entries_[index];
    if (!entry.words.empty() && entry.words.back().starts_with(name + ":")) {
      edit.before = {entry.words.back()};
      set_word(index, entry.words.size() - 1, edit.after.front());
    } else if (edit.before != edit.after && !edit.before.empty() && entry.form == Form::kFlag &&
               same_option(entry.name.substr(0, entry.name.find('.')), name)) {
      replace(index, kAllWords, {});
    }
  }
  if (edit.before.empty()) insert(entries_.size(), {.words = edit.after}, edit.after);
  return edit;
}

Edit LineDraft::append(const Words& words) {
  Edit edit{.place = place_of_appended(words), .after = words};
  const std::vector<LineEntry> added = split_line(words);
  const Place place{added.back().form == Form::kFlag ? Place::kFlag : Place::kOverride,
                    added.back().name};
  const std::optional<std::size_t> old = find(place);
  if (old) edit.before = entries_[*old].words;
  if (added.size() == 1 && added.front().form == Form::kOverride) {
    replace(add(place), 0, words);
    return edit;
  }
  std::size_t index =
      added.front().form == Form::kFlag ? place_for_new_flag(entries_) : entries_.size();
  if (old) index = std::max(index, *old + 1);  // or that one would win
  for (const LineEntry& entry : added) insert(index++, entry, entry.words);
  return edit;
}

bool LineDraft::repeat(const Edit& edit) {
  const Place& place = edit.place;
  if (place.form == Place::kAppended) return append(edit.after).before == edit.before;
  if (place.form == Place::kSubcommand)
    return set_subcommand(place.name, edit.after.front().substr(place.name.size() + 1)).before ==
           edit.before;
  const std::optional<std::size_t> found = find(place);
  const std::size_t index = found ? *found : add(place);
  const std::size_t word_count = std::max<std::size_t>(edit.before.size(), 1);
  remove_earlier(place, index, word_count);
  return replace(index, word_count, edit.after).before == edit.before;
}

std::vector<Words> split_into_settings(const Words& words) {
  std::vector<Words> settings;
  bool follows_bare_flag = false;
  for (const LineEntry& entry : split_line(words)) {
    if (!follows_bare_flag || entry.form != Form::kOverride) settings.emplace_back();
    std::ranges::copy(entry.words, std::back_inserter(settings.back()));
    if (entry.form != Form::kOverride) follows_bare_flag = entry.value.kind == Node::Kind::kBool;
  }
  return settings;
}

Place place_of_appended(const Words& setting) {
  const std::vector<LineEntry> entries = split_line(setting);
  const LineEntry& first = entries.front();
  if (entries.size() > 1) return {Place::kAppended, first.name, entries.back().name};
  return {Place::kAppended, first.name.empty() ? first.words.front() : first.name};
}

}  // namespace partune::tuner
