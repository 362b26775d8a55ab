#include "tuner/text/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "tuner/text/display.h"
#include "tuner/text/encoding.h"

namespace partune::tuner {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t kLeastLabelWidth = 9;

std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  return line;
}

Cells titles_of(const Section& section) {
  Cells titles;
  for (const Column& column : section.columns) titles.push_back(column.title);
  return titles;
}

std::string text_table(const Section& section) {
  std::vector<Cells> rows = section.rows;
  rows.insert(rows.begin(), titles_of(section));
  std::vector<std::size_t> widths(section.columns.size());
  for (Cells& row : rows) {
    for (std::size_t at = 0; at < widths.size(); ++at) {
      row[at] = one_line(row[at]);
      widths[at] = std::max(widths[at], count_characters(row[at]));
    }
  }
  std::string text;
  for (const Cells& row : rows) {
    for (std::size_t at = 0; at < widths.size(); ++at) {
      const std::size_t padding = widths[at] - count_characters(row[at]);
      const std::size_t before = section.columns[at].is_number ? padding : 0;
      text.append(2 + before, ' ').append(row[at]).append(padding - before, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string text_section(const Section& section) {
  std::string text = one_line(section.title) + '\n';
  if (!section.remark.empty()) text += "  " + one_line(section.remark) + '\n';
  std::size_t width = kLeastLabelWidth;
  for (const Fact& fact : section.facts) width = std::max(width, count_characters(fact.label));
  for (const Fact& fact : section.facts) {
    // A command keeps its newlines, which are quoted and belong to it.
    text += fmt::format("  {:<{}}  {}\n", one_line(fact.label), width,
                        fact.is_code ? printable(fact.text) : one_line(fact.text));
  }
  return section.rows.empty() ? text : text + text_table(section);
}

std::string markdown_escaped(std::string_view raw) {
  const std::string text = one_line(raw);
  const auto is_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '<' || letter == '>' || letter == '&') {
      escaped += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : "&amp;";
      continue;
    }
    const bool starts_link =
        text.compare(at, 3, "://") == 0 || (letter == '.' && escaped.ends_with("www"));
    const bool is_emphasis = letter == '_' && !(is_word(at - 1) && is_word(at + 1));
    const bool opens_target = letter == '(' && escaped.ends_with(']');
    if (starts_link || is_emphasis || opens_target ||
        std::string_view("\\`*[]|#~$@").find(letter) != std::string::npos) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return escaped;
}

std::string markdown_row(const Cells& cells) {
  std::string row = "|";
  for (const std::string& cell : cells) row.append(" ").append(markdown_escaped(cell)).append(" |");
  return row + '\n';
}

std::string markdown_section(const Section& section) {
  std::string text = fmt::format("\n## {}\n", markdown_escaped(section.title));
  if (!section.remark.empty()) text += fmt::format("\n{}\n", markdown_escaped(section.remark));
  if (!section.facts.empty()) text += '\n';
  for (const Fact& fact : section.facts) {
    const bool fits_span = fact.is_code && fact.text.find_first_of("`<[\n") == std::string::npos;
    text += fmt::format("- **{}:** {}\n", markdown_escaped(fact.label),
                        fits_span ? '`' + one_line(fact.text) + '`' : markdown_escaped(fact.text));
  }
  if (section.rows.empty()) return text;
  text += '\n' + markdown_row(titles_of(section)) + '|';
  for (const Column& column : section.columns) text += column.is_number ? "--:|" : "---|";
  text += '\n';
  for (const Cells& row : section.rows) text += markdown_row(row);
  return text;
}

}  // namespace

Section without_empty_columns(Section section) {
  for (auto at = std::ssize(section.columns) - 1; at >= 0; --at) {
    if (std::ranges::any_of(section.rows, [&](const Cells& row) { return !row[at].empty(); }))
      continue;
    section.columns.erase(section.columns.begin() + at);
    for (Cells& row : section.rows) row.erase(row.begin() + at);
  }
  return section;
}

std::string to_text(const Outline& outline) {
  std::string text;
  for (const Section& section : outline.sections) {
    if (section.is_empty()) continue;
    text += (text.empty() ? "" : "\n") + text_section(without_empty_columns(section));
  }
  return text;
}

std::string to_markdown(const Outline& outline) {
  std::string text = fmt::format("# {}\n", markdown_escaped(outline.title));
  for (const Section& section : outline.sections) {
    if (!section.is_empty()) text += markdown_section(without_empty_columns(section));
  }
  return text;
}

}  // namespace partune::tuner
