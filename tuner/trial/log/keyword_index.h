// Finds any of a few hundred keywords in one quick pass, so that most lines never reach RE2.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/trial/log/letters.h"

namespace partune::tuner {

// Case is ignored. A keyword is not found in the middle of a word, except at a capital: "error" is
// in "ValueError" but not in "terror".
template <typename Tag>
class KeywordIndex {
 public:
  static constexpr std::size_t kShortestKeyword = 4;

  void add(std::string keyword, Tag tag) {
    for (char& letter : keyword) letter = to_lower(letter);
    std::uint16_t& first = first_entry_[slot(keyword.data())];
    entries_.push_back({std::move(keyword), tag, first});
    first = static_cast<std::uint16_t>(entries_.size());
  }

  // Calls found(tag, begin, end) for each occurrence, from left to right.
  template <typename Found>
  void scan(std::string_view text, Found found) const {
    for (std::size_t at = 0; at + kShortestKeyword <= text.size(); ++at) {
      std::uint16_t number = first_entry_[slot(text.data() + at)];
      if (number == 0) [[likely]] {
        continue;
      }
      if (is_lower(text[at]) && is_letter(letter_at(text, at - 1))) continue;
      for (; number != 0; number = entries_[number - 1].next) {
        const Entry& entry = entries_[number - 1];
        if (has_at(text, at, entry.keyword)) found(entry.tag, at, at + entry.keyword.size());
      }
    }
  }

 private:
  static constexpr int kSlotBits = 14;

  struct Entry {
    std::string keyword;
    Tag tag;
    std::uint16_t next;  // in the same slot; entries count from 1
  };

  static std::size_t slot(const char* start) {
    std::uint32_t letters = 0;
    std::memcpy(&letters, start, kShortestKeyword);
    return (letters | 0x20202020U) * 0x9e3779b1U >> (32 - kSlotBits);
  }

  std::array<std::uint16_t, std::size_t{1} << kSlotBits> first_entry_{};
  std::vector<Entry> entries_;
};

}  // namespace partune::tuner
