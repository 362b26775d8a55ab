#include "tuner/report/csv_writer.h"

#include "tuner/text.h"

namespace partune::tuner {
namespace {

std::string csv_cell(const search::Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "";
  if (!std::holds_alternative<std::string>(value)) return search::to_text(value);
  std::string text = printable(std::get<std::string>(value));
  if (looks_like_formula(text)) text.insert(0, "'");
  // Unquoted, a semicolon or tab would start a new cell where that is the usual delimiter.
  if (text.find_first_of(",;\t\"\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text.find_first_of("=+-@") == first;
}

std::string csv_line(const std::vector<search::Value>& cells) {
  std::string line;
  for (const search::Value& cell : cells) line.append(csv_cell(cell)).push_back(',');
  if (!line.empty()) line.pop_back();
  return line + '\n';
}

}  // namespace partune::tuner
