#include "tuner/observe/log/scanned_line.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tuner/observe/log/fields.h"

namespace partune::tuner {
namespace {

constexpr double kLargestCount = 1e15;
constexpr double kLargestDeviceMib = 1024.0 * 1024;

struct Unit {
  std::string_view name;
  double mib;
};

// Frameworks write MB and GB for powers of two.
constexpr Unit kUnits[] = {{"mib", 1},
                           {"mb", 1},
                           {"gib", 1024},
                           {"gb", 1024},
                           {"kib", 1.0 / 1024},
                           {"kb", 1.0 / 1024},
                           {"bytes", 1.0 / (1024 * 1024)}};

const Unit* unit_at(std::string_view line, std::size_t at) {
  if (!is_letter(letter_at(line, at))) return nullptr;
  for (const Unit& unit : kUnits) {
    if (has_at(line, at, unit.name) && !is_word(letter_at(line, at + unit.name.size()))) {
      return &unit;
    }
  }
  return nullptr;
}

// A key whose usual unit gives more than any device has was printed in a smaller one.
double plausible_mib(double value, double unit_mib) {
  if (value * unit_mib <= kLargestDeviceMib) return value * unit_mib;
  return value <= kLargestDeviceMib ? value : value / (1024 * 1024);
}

std::optional<double> memory_mib(std::string_view line, std::size_t key_end, const MemoryKey& key) {
  const char next = letter_at(line, key_end);
  if (is_letter(next) && is_letter(line[key_end - 1])) return std::nullopt;
  const Unit* unit = unit_at(line, key_end + (has_at(line, key_end, " (") ? 2 : 1));
  if (unit && next == '_') key_end += 1 + unit->name.size();
  const auto number = value_after(line, key_end);
  if (!number || !std::isfinite(number->value) || number->value <= 0) return std::nullopt;
  std::size_t end = skip_spaces(line, number->end);
  if (const Unit* printed = unit_at(line, end)) {
    unit = printed;
    end += unit->name.size();
  }
  if (!has_at(line, end, key.followed_by)) return std::nullopt;
  if (unit && key.decimal) {
    return number->value * std::pow(1000, 2 + std::log2(unit->mib) / 10) / (1024 * 1024);
  }
  if (unit) return number->value * unit->mib;
  if (key.unit_mib) return plausible_mib(number->value, *key.unit_mib);
  return std::nullopt;
}

// "Peak memory was 12 GB". Without "peak", such a sentence may give the capacity.
std::size_t past_verb(std::string_view line, std::size_t key_begin, std::size_t key_end) {
  if (!has_at(line, key_begin, "peak")) return key_end;
  for (const std::string_view verb : {" is ", " was ", " of ", " reached "}) {
    if (has_at(line, key_end, verb)) return key_end + verb.size() - 1;
  }
  return key_end;
}

std::size_t next_word(std::string_view line, std::size_t word) {
  return skip_spaces(line, std::min(line.find(' ', word), line.size()));
}

bool is_count(std::string_view line, const std::optional<Number>& number) {
  return number && number->value >= 0 && number->value < kLargestCount &&
         number->value == std::floor(number->value) && is_digit(line[number->end - 1]) &&
         !is_letter(letter_at(line, number->end)) && !has_at(line, number->end, " ms");
}

std::optional<Number> total_after(std::string_view line, const Number& count) {
  const std::size_t slash = skip_spaces(line, count.end);
  if (letter_at(line, slash) != '/') return std::nullopt;
  return number_at(line, skip_spaces(line, slash + 1));
}

Step step_of(std::string_view line, const Number& count) {
  const auto total = total_after(line, count);
  return {static_cast<std::int64_t>(count.value),
          is_count(line, total) ? static_cast<std::int64_t>(total->value) : 0};
}

// "Epoch: [0] [  20/1832]"
std::optional<Step> bracketed_step(std::string_view line, std::size_t epoch_end) {
  constexpr std::size_t kReach = 12;
  const std::size_t offset = line.substr(epoch_end, kReach).find('[');
  if (offset == std::string_view::npos) return std::nullopt;
  const auto count = number_at(line, skip_spaces(line, epoch_end + offset + 1));
  if (!is_count(line, count) || !total_after(line, *count)) return std::nullopt;
  return step_of(line, *count);
}

void keep_first(std::optional<double>& field, std::string_view line, std::size_t key_end) {
  if (field || is_word(letter_at(line, key_end))) return;
  if (const auto number = value_after(line, key_end)) field = number->value;
}

bool is_among(std::string_view word, const std::vector<std::string>& words) {
  return std::ranges::any_of(words, [&](const std::string& each) {
    return each.size() == word.size() && has_at(word, 0, each);
  });
}

bool is_joiner(char letter) { return letter == '_' || letter == '/' || letter == '-'; }

// The letters that end there, back to a capital that follows a small letter.
std::string_view word_ending_at(std::string_view line, std::size_t end) {
  std::size_t begin = end;
  while (is_letter(letter_at(line, begin - 1))) {
    --begin;
    if (!is_lower(line[begin]) && is_lower(letter_at(line, begin - 1))) break;
  }
  return line.substr(begin, end - begin);
}

}  // namespace

MemoryPeaks MemoryColumn::read(std::string_view row) const {
  std::size_t at = skip_spaces(row, 0);
  if (!is_digit(letter_at(row, at))) return {};
  for (std::size_t word = 0; word < words_before; ++word) at = next_word(row, at);
  const std::size_t unit_start = std::min(row.find_first_not_of("0123456789.", at), row.size());
  const auto number = number_at(row.substr(0, unit_start), at);
  const Unit* unit = unit_at(row, unit_start);
  const bool is_bare_g = has_at(row, unit_start, "g ");
  if (!number || number->value <= 0 || (!unit && !is_bare_g)) return {};
  const double mib = number->value * (unit ? unit->mib : 1024);
  return reserved ? MemoryPeaks{.reserved_mib = mib} : MemoryPeaks{.allocated_mib = mib};
}

ScannedLine::ScannedLine(std::string_view text)
    : table_(patterns()), text_(text), rules_(table_.rules_without_keywords) {
  table_.keywords.scan(text, [this](Keyword keyword, std::size_t begin, std::size_t end) {
    found(keyword, begin, end);
  });
}

const Rule* ScannedLine::first_match(Role role, bool raised) const {
  for (RuleSet left = candidates(role); left != 0; left &= left - 1) {
    const Rule& rule = table_.rules[std::countr_zero(left)];
    if ((raised || !rule.only_raised) && rule.matches(text_)) return &rule;
  }
  return nullptr;
}

std::optional<Step> ScannedLine::step() const {
  if (step_ && (epoch_ || step_->total > 0 || !table_.step_keys[step_key_].needs_epoch)) {
    return step_;
  }
  return epoch_ ? bracketed_step(text_, epoch_end_) : std::nullopt;
}

void ScannedLine::found(Keyword keyword, std::size_t begin, std::size_t end) {
  switch (keyword.kind) {
    case Keyword::Kind::kRule: rules_ |= RuleSet{1} << keyword.index; break;
    case Keyword::Kind::kStep: found_step(keyword.index, begin, end); break;
    case Keyword::Kind::kEpoch:
      if (const auto count = value_after(text_, end); !epoch_ && is_count(text_, count)) {
        epoch_ = static_cast<std::int64_t>(count->value);
        epoch_end_ = count->end;
      }
      break;
    case Keyword::Kind::kLoss: found_loss(begin, end); break;
    case Keyword::Kind::kGradient: keep_first(gradient_norm_, text_, end); break;
    case Keyword::Kind::kMemory: found_memory(table_.memory_keys[keyword.index], begin, end); break;
    case Keyword::Kind::kSkip: found_skips(table_.skip_keys[keyword.index], begin, end); break;
  }
}

// By the words before "loss": those that are joined to it, and then one more.
ScannedLine::LossKind ScannedLine::kind_of_loss(std::size_t begin) const {
  constexpr std::size_t kLongestName = 64;
  LossKind kind = LossKind::kTraining;
  bool is_nearest = true;
  for (std::size_t at = begin; begin - at < kLongestName; is_nearest = false) {
    const char left = letter_at(text_, at - 1);
    const bool is_apart = left == ' ';
    if (is_apart && !is_letter(letter_at(text_, at - 2))) break;
    if (!is_apart && !is_joiner(left) && !is_word(left)) break;
    if (is_apart || is_joiner(left)) --at;
    while (is_digit(letter_at(text_, at - 1))) --at;
    const std::string_view word = word_ending_at(text_, at);
    at -= word.size();
    if (is_among(word, table_.evaluation_words)) return LossKind::kNone;
    if (is_among(word, table_.other_loss_words)) {
      kind = LossKind::kAuxiliary;
    } else if (is_nearest && !is_among(word, table_.training_loss_words)) {
      kind = is_apart ? LossKind::kLikely : LossKind::kAuxiliary;
    }
    if (is_apart && !is_nearest) break;
  }
  return kind;
}

void ScannedLine::found_loss(std::size_t begin, std::size_t end) {
  if (loss_kind_ == LossKind::kTraining) return;
  // "loss/train/total", "train_loss_step", "loss train"
  for (const std::string_view word : {"train", "total", "step"}) {
    const char next = letter_at(text_, end);
    if ((is_joiner(next) || (next == ' ' && word == "train")) && has_at(text_, end + 1, word)) {
      end += 1 + word.size();
    }
  }
  if (is_word(letter_at(text_, end))) return;
  const auto number = value_after(text_, end);
  if (!number) return;
  const LossKind kind = kind_of_loss(begin);
  if (kind <= loss_kind_) return;
  loss_ = number->value;
  loss_kind_ = kind;
}

void ScannedLine::found_memory(const MemoryKey& key, std::size_t begin, std::size_t end) {
  // A key within a longer one that was read would take the same figure for something else.
  if (begin < memory_key_end_ || is_word(letter_at(text_, begin - 1))) return;
  if (key.heads_column) {
    if (std::ranges::any_of(text_.substr(0, end + 2), is_digit)) return;
    memory_column_ = {.reserved = key.reserved};
    for (std::size_t at = skip_spaces(text_, 0); at < begin; at = next_word(text_, at))
      ++memory_column_->words_before;
    return;
  }
  const std::optional<double> mib = memory_mib(text_, past_verb(text_, begin, end), key);
  if (!mib || (key.line && !RE2::PartialMatch(text_, *key.line))) return;
  std::optional<double>& peak = key.reserved ? memory_.reserved_mib : memory_.allocated_mib;
  peak = std::max(peak, mib);
  memory_key_end_ = end;
}

void ScannedLine::found_skips(const SkipKey& key, std::size_t begin, std::size_t end) {
  const auto count = value_after(text_, end);
  if (is_word(letter_at(text_, begin - 1)) || !is_count(text_, count)) return;
  (key.so_far ? skips_so_far_ : skips_) = static_cast<std::int64_t>(count->value);
}

void ScannedLine::found_step(std::size_t key, std::size_t begin, std::size_t end) {
  if (step_ && step_key_ <= key) return;
  const char left = letter_at(text_, begin - 1);
  if (is_word(left) || is_word(letter_at(text_, end))) return;
  // "ms/step: 12" and "time per step: 12" are measurements; "train/global_step" is not.
  const bool compound = text_.substr(begin, end - begin).find('_') != std::string_view::npos;
  if ((left == '/' && !compound) || has_at(text_, begin - 4, "per ")) return;
  const auto count = value_after(text_, end);
  if (!is_count(text_, count)) return;
  // Lightning rounds the steps in its bar, to "1e+3".
  if (text_.substr(count->begin, count->end - count->begin).find('e') != std::string::npos) return;
  // In litgpt's "iter 7 step 3" each line is a micro batch.
  const bool follows_iteration =
      step_ && step_->total == 0 && begin == step_end_ + 1 && left == ' ' && !compound;
  if (follows_iteration && step_->number > count->value) {
    step_->optimizer_step = static_cast<std::int64_t>(count->value);
  } else {
    step_ = step_of(text_, *count);
  }
  step_key_ = key;
  step_end_ = count->end;
}

}  // namespace partune::tuner
