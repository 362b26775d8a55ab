// CSV tables in UTF-8, also after a trip through a spreadsheet: a byte order mark;
// commas, semicolons or tabs; decimal commas and grouped digits; TRUE and 4.0; title rows above
// the header; blank rows, comment rows and repeated headers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "search/space/config.h"

namespace partune::tuner {

inline constexpr std::size_t kMostCsvMib = 64;
inline constexpr std::size_t kMostCsvRows = 2'000'000;
inline constexpr std::size_t kMostCsvColumns = 1000;

// Everything here throws InputError, naming the file and, for a cell, its line and column.
class CsvTable {
 public:
  // The header is the first row that has one of `known_columns`.
  static CsvTable read(const std::filesystem::path& path,
                       std::span<const std::string_view> known_columns);
  CsvTable(std::string_view text, std::string file_name,
           std::span<const std::string_view> known_columns);

  const std::vector<std::string>& header() const { return header_; }
  std::size_t row_count() const { return rows_.size(); }
  int line(std::size_t row) const { return rows_[row].line; }

  // Case is ignored, and a space stands for an underscore.
  std::optional<std::size_t> find_column(std::string_view name) const;
  std::size_t column(std::string_view name) const;  // which must be there

  std::string_view text(std::size_t row, std::size_t column) const;  // trimmed

  // Nothing for a cell that is empty or says so: None, null, NaN, N/A, "-".
  std::optional<double> number(std::size_t row, std::size_t column) const;
  std::optional<std::int64_t> integer(std::size_t row, std::size_t column) const;
  std::optional<bool> boolean(std::size_t row, std::size_t column) const;

  // Null, a boolean, a number (an integer if it is whole) or else the text, without the
  // apostrophe that csv_line() adds; never throws.
  search::Value value(std::size_t row, std::size_t column) const;

  // The dimensions of the table in search/space/config.h that have a column and a value.
  search::Config config(std::size_t row) const;

  // "FILE, line N: COLUMN must be WHAT, not TEXT".
  [[noreturn]] void expected(std::size_t row, std::size_t column, std::string_view what) const;

 private:
  struct Row {
    std::uint32_t first_cell;
    int line;
  };
  void add_row(const std::vector<std::string>& cells, int line);
  char find_decimal_mark(char delimiter) const;

  std::string file_name_;
  std::vector<std::string> header_;
  std::vector<std::pair<search::Dim, std::size_t>> dimension_columns_;
  std::vector<Row> rows_;
  std::string cells_;                     // end to end
  std::vector<std::uint32_t> bounds_{0};  // of the cells in cells_
  char decimal_mark_ = 0;                 // 0 if the file does not show it
};

// For writing CSV that a spreadsheet shows rather than runs.
bool looks_like_formula(std::string_view text);

// With its newline. Null is an empty cell, and text that looks like a formula gains an apostrophe.
std::string csv_line(const std::vector<search::Value>& cells);

}  // namespace partune::tuner
