#include "tuner/text/csv.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tuner/text/csv_cells.h"
#include "tuner/text/display.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Cells = std::vector<std::string>;

constexpr int kMostTitleRows = 50;
constexpr double kLargestExactInteger = 9007199254740992.0;

std::string column_key(std::string_view name) {
  std::string key = to_lower(trim(name));
  std::ranges::replace(key, ' ', '_');
  return key;
}

bool is_whole(double number) {
  return number == std::floor(number) && std::abs(number) <= kLargestExactInteger;
}

struct Header {
  RecordReader rest;
  Cells names;
};

// The delimiter is the one that brings out the most known columns, and then the most columns.
std::optional<Header> find_header(std::string_view text, const std::string& file_name,
                                  std::span<const std::string_view> known_columns) {
  const auto is_known = [&](const std::string& cell) {
    return std::ranges::count(known_columns, column_key(cell), column_key) > 0;
  };
  std::optional<Header> best;
  std::pair<std::ptrdiff_t, std::size_t> best_score;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    RecordReader reader(text, delimiter, file_name);
    Cells cells;
    for (int row = 0; row <= kMostTitleRows && reader.next(cells); ++row) {
      const std::pair score(std::ranges::count_if(cells, is_known), cells.size());
      if (score.first == 0) continue;
      if (score > best_score) best = Header{reader, cells};
      best_score = std::max(score, best_score);
      break;
    }
  }
  return best;
}

// Text that has apostrophes of its own before a formula gains one too, so that reading undoes
// exactly what writing did.
bool needs_apostrophe(std::string_view text) {
  return looks_like_formula(text.substr(std::min(text.size(), text.find_first_not_of('\''))));
}

std::string csv_cell(const search::Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "";
  if (!std::holds_alternative<std::string>(value)) return search::to_text(value);
  std::string text = printable(std::get<std::string>(value));
  if (needs_apostrophe(text)) text.insert(0, "'");
  // Unquoted, a semicolon or tab would start a new cell where that is the usual delimiter.
  if (text.find_first_of(",;\t\"\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace

CsvTable CsvTable::read(const std::filesystem::path& path,
                        std::span<const std::string_view> known_columns) {
  const std::string text = read_text_file(path, kMostCsvMib);
  if (const std::string_view valid = valid_start(text); valid.size() < text.size()) {
    throw InputError(fmt::format(
        "{}, line {}: the text is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")",
        path.string(), std::ranges::count(valid, '\n') + 1));
  }
  return {text, path.string(), known_columns};
}

CsvTable::CsvTable(std::string_view text, std::string file_name,
                   std::span<const std::string_view> known_columns)
    : file_name_(std::move(file_name)) {
  std::optional<Header> found = find_header(text, file_name_, known_columns);
  if (!found) {
    throw InputError(fmt::format("{} {}; it needs a header row with columns such as {}", file_name_,
                                 trim(text).empty() ? "is empty" : "has no known column",
                                 join(Cells(known_columns.begin(), known_columns.end()), ", ")));
  }
  header_ = std::move(found->names);
  for (const std::string& name : header_) {
    if (!name.empty() && std::ranges::count(header_, name) > 1) {
      throw InputError(fmt::format("{}, line {}: two columns are named {}; keep one", file_name_,
                                   found->rest.line(), name));
    }
  }
  for (const search::Dimension& row : search::dimensions()) {
    if (const auto index = find_column(row.key)) dimension_columns_.emplace_back(row.dim, *index);
  }
  for (Cells cells; found->rest.next(cells);) {
    if (cells != header_ && !cells.front().starts_with('#')) add_row(cells, found->rest.line());
  }
  decimal_mark_ = find_decimal_mark(found->rest.delimiter());
}

void CsvTable::add_row(const Cells& cells, int line) {
  if (cells.size() > header_.size()) {
    throw InputError(fmt::format(
        "{}, line {}: the row has {} cells, but the header has {}; a cell that holds the delimiter "
        "needs quotes",
        file_name_, line, cells.size(), header_.size()));
  }
  if (rows_.size() == kMostCsvRows) {
    throw InputError(fmt::format("{} exceeds the limit of {} rows", file_name_, kMostCsvRows));
  }
  rows_.push_back({static_cast<std::uint32_t>(bounds_.size() - 1), line});
  for (const std::string& cell : cells) bounds_.push_back(cells_.append(cell).size());
}

char CsvTable::find_decimal_mark(char delimiter) const {
  std::size_t points = 0;
  std::size_t commas = 0;
  for (std::size_t cell = 0; cell + 1 < bounds_.size(); ++cell) {
    const char mark = evident_decimal_mark(
        std::string_view(cells_).substr(bounds_[cell], bounds_[cell + 1] - bounds_[cell]));
    points += mark == '.' ? 1 : 0;
    commas += mark == ',' ? 1 : 0;
  }
  if (points != commas) return points > commas ? '.' : ',';
  // Spreadsheets use semicolons where the comma is the decimal mark.
  return delimiter == ';' && cells_.find(',') != std::string::npos ? ',' : 0;
}

std::optional<std::size_t> CsvTable::find_column(std::string_view name) const {
  auto found = std::ranges::find(header_, name);
  if (found == header_.end()) found = std::ranges::find(header_, column_key(name), column_key);
  if (found == header_.end()) return std::nullopt;
  return found - header_.begin();
}

std::size_t CsvTable::column(std::string_view name) const {
  if (const auto index = find_column(name)) return *index;
  throw InputError(fmt::format("{} has no column {}; its columns are {}", file_name_, name,
                               join(header_, ", ")));
}

std::string_view CsvTable::text(std::size_t row, std::size_t column) const {
  const std::size_t cell = rows_[row].first_cell + column;
  const std::size_t end = row + 1 < rows_.size() ? rows_[row + 1].first_cell : bounds_.size() - 1;
  if (cell >= end) return {};
  return std::string_view(cells_).substr(bounds_[cell], bounds_[cell + 1] - bounds_[cell]);
}

std::optional<double> CsvTable::number(std::size_t row, std::size_t column) const {
  const std::string_view cell = text(row, column);
  if (const auto parsed = parse_cell_number(cell, decimal_mark_)) return parsed;
  if (is_missing_cell(cell)) return std::nullopt;
  expected(row, column,
           parse_cell_number(cell, ',') ? "a number whose comma is clearly a decimal mark or not"
                                        : "a number");
}

std::optional<std::int64_t> CsvTable::integer(std::size_t row, std::size_t column) const {
  const std::optional<double> parsed = number(row, column);
  if (parsed && !is_whole(*parsed)) expected(row, column, "a whole number");
  return parsed;
}

std::optional<bool> CsvTable::boolean(std::size_t row, std::size_t column) const {
  const std::string_view cell = text(row, column);
  if (const auto flag = parse_cell_boolean(cell)) return flag;
  if (is_missing_cell(cell)) return std::nullopt;
  const auto parsed = parse_cell_number(cell, decimal_mark_);
  const auto flag = parsed == 0 || parsed == 1 ? std::optional(*parsed == 1) : to_bool(cell);
  if (!flag) expected(row, column, "True or False");
  return flag;
}

search::Value CsvTable::value(std::size_t row, std::size_t column) const {
  const std::string_view cell = text(row, column);
  if (cell.empty() || cell == "None") return {};
  if (cell.starts_with('\'') && needs_apostrophe(cell)) return std::string(cell.substr(1));
  if (const auto flag = parse_cell_boolean(cell)) return *flag;
  const auto parsed = parse_cell_number(cell, decimal_mark_);
  if (!parsed) return std::string(cell);
  return is_whole(*parsed) ? search::Value(static_cast<std::int64_t>(*parsed)) : *parsed;
}

search::Config CsvTable::config(std::size_t row) const {
  search::Config config;
  for (const auto& [dim, index] : dimension_columns_) {
    if (is_missing_cell(text(row, index))) continue;
    const search::DimKind kind = search::dimension(dim).kind;
    const bool is_count = kind == search::DimKind::kCount;
    const search::Value cell = kind == search::DimKind::kSwitch
                                   ? search::Value(*boolean(row, index))
                               : is_count ? search::Value(*integer(row, index))
                                          : search::Value(to_lower(text(row, index)));
    const std::optional<int> encoded = search::encode(dim, cell);
    if (encoded) {
      config.set(dim, *encoded);
    } else if (!is_count && !search::dimension(dim).standard) {
      config.set(search::dimension(dim).key, value(row, index));  // a choice of the user's own
    } else {
      expected(row, index, search::describe_values(dim));
    }
  }
  return config;
}

void CsvTable::expected(std::size_t row, std::size_t column, std::string_view what) const {
  constexpr std::size_t kLongestExcerpt = 80;
  throw InputError(fmt::format("{}, line {}: {} must be {}, not \"{}\"", file_name_, line(row),
                               header_[column], what,
                               text(row, column).substr(0, kLongestExcerpt)));
}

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
