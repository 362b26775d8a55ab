#include "tuner/text/mask.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>

#include "launcher/log.h"

namespace partune::tuner {
namespace {

constexpr std::string_view kReferenceStart = "<withheld $";
constexpr std::string_view kSpellingSuffixes[] = {"_AS_JSON", "_AS_URL", "_AS_YAML", "_AS_SHELL",
                                                  "_LOGIN"};
constexpr std::size_t kShortestMasked = 4;
constexpr std::size_t kShortestInsideAWord = 8;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_';
}

std::string respelt(std::string_view value, const std::map<char, std::string_view>& escapes) {
  std::string text;
  for (const char letter : value)
    text += escapes.contains(letter) ? escapes.at(letter) : std::string_view(&letter, 1);
  return text;
}

std::string percent_encoded(std::string_view value) {
  std::string text;
  for (const char letter : value) {
    const bool stays = is_name_letter(letter) || letter == '-' || letter == '.' || letter == '~';
    text +=
        stays ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return text;
}

// A short value inside a longer word is a coincidence.
bool stands_by_itself(std::string_view text, std::size_t start, std::size_t end) {
  const auto goes_on = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at]));
  };
  return end - start >= kShortestInsideAWord || !(goes_on(start - 1) || goes_on(end));
}

Mask& mask_of_messages() {
  static auto* const mask = new Mask;  // never destroyed: a detached thread may still log
  return *mask;
}

}  // namespace

std::string reference_to(std::string_view name) {
  return fmt::format("{}{}>", kReferenceStart, name);
}

std::vector<TextPiece> split_at_references(std::string_view text) {
  std::vector<TextPiece> pieces;
  for (std::size_t at = 0; (at = text.find(kReferenceStart, at)) != std::string_view::npos;) {
    const std::size_t name_at = at + kReferenceStart.size();
    std::size_t end = name_at;
    while (end < text.size() && is_name_letter(text[end])) ++end;
    if (end == name_at || end == text.size() || text[end] != '>') {
      at = end;
      continue;
    }
    if (at > 0) pieces.push_back({std::string(text.substr(0, at))});
    pieces.push_back({std::string(text.substr(name_at, end - name_at)), true});
    text.remove_prefix(end + 1);
    at = 0;
  }
  if (!text.empty() || pieces.empty()) pieces.push_back({std::string(text)});
  return pieces;
}

std::vector<std::string> referenced_names(std::string_view text) {
  std::vector<std::string> names;
  for (TextPiece& piece : split_at_references(text)) {
    if (piece.is_name) names.push_back(std::move(piece.text));
  }
  return names;
}

std::string with_values(std::string_view text, const std::map<std::string, std::string>& values) {
  std::string filled;
  for (const auto& [part, is_name] : split_at_references(text))
    filled += !is_name ? part : values.contains(part) ? values.at(part) : reference_to(part);
  return filled;
}

std::string with_names(std::string_view text) {
  const std::vector<TextPiece> pieces = split_at_references(text);
  std::string shown;
  for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
    const bool runs_on =
        piece + 1 != pieces.end() && !piece[1].is_name && is_name_letter(piece[1].text.front());
    shown += !piece->is_name ? piece->text : runs_on ? "${" + piece->text + "}" : "$" + piece->text;
  }
  return shown;
}

std::map<std::string, std::string> spellings_of(const std::string& name, const std::string& value) {
  static const RE2 login(R"([^\s:/@]:([^\s/@]{6,})@)");
  std::string password;
  RE2::PartialMatch(value, login, &password);
  // In the order of kSpellingSuffixes.
  const std::string others[] = {
      respelt(value, {{'"', "\\\""}, {'\\', "\\\\"}, {'\n', "\\n"}, {'\t', "\\t"}}),
      percent_encoded(value), respelt(value, {{'\'', "''"}}), respelt(value, {{'\'', "'\\''"}}),
      password};
  std::map<std::string, std::string> spellings{{name, value}};
  for (std::size_t at = 0; at < std::size(others); ++at) {
    if (others[at] != value && !others[at].empty())
      spellings[name + std::string(kSpellingSuffixes[at])] = others[at];
  }
  return spellings;
}

std::string spelt_variable(const std::string& name) {
  for (const std::string_view suffix : kSpellingSuffixes) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

void Mask::add(const std::string& name, const std::string& value) {
  for (const auto& [its_name, spelling] : spellings_of(name, value)) {
    if (!values_.emplace(its_name, spelling).second || spelling.size() < kShortestMasked) continue;
    const auto place = std::ranges::upper_bound(longest_first_, spelling.size(), std::greater{},
                                                [](const auto& each) { return each.first.size(); });
    longest_first_.insert(place, {spelling, its_name});
  }
}

std::string Mask::hide(std::string_view text) const {
  struct Found {
    std::size_t end;
    const std::string* name;
  };
  std::map<std::size_t, Found> found;  // by start
  for (const auto& [value, name] : longest_first_) {
    for (auto at = text.find(value); at != std::string_view::npos; at = text.find(value, at + 1)) {
      const std::size_t end = at + value.size();
      const auto next = found.lower_bound(end);
      const bool overlaps = next != found.begin() && std::prev(next)->second.end > at;
      if (!overlaps && stands_by_itself(text, at, end)) found[at] = {end, &name};
    }
  }
  std::string hidden;
  std::size_t copied = 0;
  for (const auto& [start, each] : found) {
    hidden.append(text.substr(copied, start - copied)).append(reference_to(*each.name));
    copied = each.end;
  }
  return hidden.append(text.substr(copied));
}

void mask_messages(Mask mask) {
  mask_of_messages() = std::move(mask);
  launcher::set_log_filter(masked);
}

std::string masked(std::string_view text) { return with_names(mask_of_messages().hide(text)); }

}  // namespace partune::tuner
