#include "storage/reader.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/VariadicBind.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "storage/json_columns.h"
#include "storage/open.h"
#include "storage/rows.h"

namespace partune::storage {
namespace {

using SQLite::Column;
using SQLite::Statement;

void read(const Column& column, std::string& text) { text = column.getString(); }
// SQLite stores NaN as NULL.
void read(const Column& column, double& real) { real = column.isNull() ? NAN : column.getDouble(); }
void read(const Column& column, std::integral auto& number) { number = column.getInt64(); }

void read(const Column& column, search::Outcome& outcome) {
  outcome = search::parse_outcome(column.getText()).value();
}

void read(const Column& column, search::Purpose& purpose) {
  purpose = search::parse_purpose(column.getText()).value();
}

void read(const Column& column, search::Direction& direction) {
  const bool minimize = column.getString() == "minimize";
  direction = minimize ? search::Direction::kMinimize : search::Direction::kMaximize;
}

void read(const Column& column, std::vector<Flag>& flags) {
  if (column.getBytes() == 0) return;
  std::istringstream stream(column.getString());
  for (std::string word; stream >> word;) {
    if (const auto flag = parse_flag(word)) flags.push_back(*flag);
  }
}

void read(const Column& column, search::Cause& cause) {
  cause = search::Cause::from_record(column.getString());
}

template <typename Record>
  requires requires(Record record) { from_column("", record); }
void read(const Column& column, Record& record) {
  from_column(column.getString(), record);
}

template <typename Held>
void read(const Column& column, std::optional<Held>& value) {
  if (!column.isNull()) read(column, value.emplace());
}

// Reads records from the rows of one query, looking each column up by name only once.
template <typename Record>
class RowReader {
 public:
  Record operator()(const Statement& row) {
    Record record;
    std::size_t position = 0;
    each_column(record, [&](const char* name, auto& field) {
      if (position == indices_.size()) indices_.push_back(row.getColumnIndex(name));
      read(row.getColumn(indices_[position++]), field);
    });
    return record;
  }

 private:
  std::vector<int> indices_;
};

// Calls on_row for each row. The SQL may have one parameter, the key.
void select(const SQLite::Database& database, const char* sql, std::optional<std::int64_t> key,
            const auto& on_row) {
  Statement query(database, sql);
  if (key) query.bind(1, *key);
  while (query.executeStep()) on_row(query);
}

template <typename Record>
std::vector<Record> select_all(const SQLite::Database& database, const char* sql,
                               const auto&... parameters) {
  Statement query(database, sql);
  SQLite::bind(query, parameters...);
  std::vector<Record> records;
  for (RowReader<Record> read_row; query.executeStep();) records.push_back(read_row(query));
  return records;
}

std::map<std::string, std::int64_t> select_counts(const SQLite::Database& database,
                                                  const char* sql) {
  std::map<std::string, std::int64_t> counts;
  select(database, sql, {}, [&](Statement& row) {
    counts[row.getColumn(0).getString()] = row.getColumn(1).getInt64();
  });
  return counts;
}

template <typename Enumeration>
Enumeration named_in(std::span<const char* const> names, const Column& column) {
  const auto found = std::ranges::find(names, column.getString());
  if (found == names.end()) throw std::invalid_argument("an edit of an unknown kind");
  return static_cast<Enumeration>(found - names.begin());
}

Edit read_edit(const SQLite::Database& database, const Statement& row) {
  Edit edit{named_in<Edit::Reason>(kEditReasons, row.getColumn("reason")),
            {named_in<Place::Form>(kPlaceForms, row.getColumn("form")),
             row.getColumn("name").getString(), row.getColumn("key").getString()}};
  select(database, "SELECT is_after, word FROM edit_words WHERE edit_id = ? ORDER BY position",
         row.getColumn("id").getInt64(), [&](Statement& word) {
           auto& words = word.getColumn(0).getInt() != 0 ? edit.after : edit.before;
           words.push_back(word.getColumn(1).getString());
         });
  return edit;
}

void read_launch_details(const SQLite::Database& database, std::int64_t id, Launch& launch) {
  select(database,
         "SELECT is_program, word FROM launch_words WHERE launch_id = ? ORDER BY position", id,
         [&](Statement& row) {
           auto& words = row.getColumn(0).getInt() != 0 ? launch.program : launch.script_args;
           words.push_back(row.getColumn(1).getString());
         });
  select(database, "SELECT name, value FROM launch_variables WHERE launch_id = ?", id,
         [&](Statement& row) {
           launch.env[row.getColumn(0).getString()] = row.getColumn(1).getString();
         });
  launch.files = select_all<ArgumentFile>(
      database, "SELECT * FROM launch_files WHERE launch_id = ? ORDER BY rowid", id);
  select(database, "SELECT * FROM edits WHERE launch_id = ? ORDER BY id", id,
         [&](Statement& row) { launch.edits.push_back(read_edit(database, row)); });
}

// Hands each finished trial its series of that name, if it has one.
void for_each_curve(const SQLite::Database& database, const std::string& name,
                    std::vector<Trial>& trials, const auto& take) {
  Statement query(database,
                  "SELECT trial_id, step, value FROM series WHERE name = ? ORDER BY 1, 2");
  query.bind(1, name);
  bool has_row = query.executeStep();
  for (Trial& trial : trials) {
    search::Curve curve;
    for (; has_row && query.getColumn(0).getInt64() <= trial.id; has_row = query.executeStep())
      curve.push_back({query.getColumn(1).getInt64(), query.getColumn(2).getDouble()});
    if (trial.result && !curve.empty()) take(*trial.result, std::move(curve));
  }
}

auto reading(const std::string& shown_path, const auto& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    throw damaged(shown_path, error.what());
  }
}

}  // namespace

Reader::Reader(const std::filesystem::path& path) : Reader(open_snapshot(path), path.string()) {}

Reader::Reader(std::unique_ptr<SQLite::Database> database, std::string shown_path)
    : database_(std::move(database)), shown_path_(std::move(shown_path)) {}

Reader::Reader(Reader&& other) noexcept = default;
Reader::~Reader() = default;

void Reader::consult(const std::filesystem::path& path,
                     const std::function<void(const Reader&)>& work) {
  constexpr int kAttemptsInPlace = 3;
  for (int attempt = 0; attempt < kAttemptsInPlace; ++attempt) {
    const std::optional<std::string> stamp = stamp_of(path);
    std::unique_ptr<SQLite::Database> database = stamp ? open_in_place(path) : nullptr;
    if (!database) continue;
    try {
      work(Reader(std::move(database), path.string()));
      if (stamp_of(path) == stamp) return;
    } catch (const std::exception&) {
      if (stamp_of(path) == stamp) throw;
    }
  }
  work(Reader(path));
}

std::vector<Run> Reader::runs() const {
  return reading(shown_path_, [&] {
    auto runs = select_all<Run>(*database_, "SELECT * FROM runs ORDER BY id");
    for (Run& run : runs) {
      std::map<std::string, Facts> by_kind;
      select(*database_, "SELECT kind, name, value FROM run_facts WHERE run_id = ?", run.id,
             [&](Statement& row) {
               by_kind[row.getColumn(0).getString()][row.getColumn(1).getString()] =
                   row.getColumn(2).getString();
             });
      for (const auto& [kind, facts] : kFactKinds) run.*facts = std::move(by_kind[kind]);
      run.settings = settings_from_rows(by_kind["setting"]);
      for (const auto& [name, nothing] : by_kind["allowed"]) run.goal.allowed.push_back(name);
      for (const auto& [text, figure] : by_kind["requirement"])
        run.goal.requirements.push_back(search::Requirement::parse(text).value());
    }
    return runs;
  });
}

std::vector<Trial> Reader::trials() const {
  return reading(shown_path_, [&] {
    std::vector<Trial> trials;
    RowReader<Trial> read_trial;
    RowReader<search::Result> read_result;
    RowReader<Evidence> read_evidence;
    select(*database_, "SELECT * FROM trials LEFT JOIN results ON trial_id = id ORDER BY id", {},
           [&](Statement& row) {
             Trial& trial = trials.emplace_back(read_trial(row));
             if (row.getColumn("outcome").isNull()) return;
             trial.result = read_result(row);
             trial.evidence = read_evidence(row);
           });
    for_each_curve(
        *database_, kLossSeries, trials,
        [](search::Result& result, search::Curve curve) { result.loss = std::move(curve); });
    for_each_curve(
        *database_, kStepCostSeries, trials,
        [](search::Result& result, search::Curve curve) { result.step_costs = std::move(curve); });
    select(*database_, "SELECT DISTINCT value FROM run_facts WHERE kind = 'requirement'", {},
           [&](Statement& row) {
             const std::string name = row.getColumn(0).getString();
             for_each_curve(*database_, name, trials,
                            [&](search::Result& result, const auto& curve) {
                              result.add_figure(name, curve);
                            });
           });
    return trials;
  });
}

std::map<std::int64_t, std::vector<search::Sample>> Reader::all_samples() const {
  return reading(shown_path_, [&] {
    std::map<std::int64_t, std::vector<search::Sample>> samples;
    RowReader<search::Sample> read_sample;
    select(*database_, "SELECT * FROM samples ORDER BY trial_id, position", {},
           [&](Statement& row) {
             const auto entry = samples.try_emplace(samples.end(), row.getColumn(0).getInt64());
             entry->second.push_back(read_sample(row));
           });
    return samples;
  });
}

bool Reader::has_series(const std::string& name) const {
  return reading(shown_path_, [&] {
    Statement query(*database_, "SELECT 1 FROM series WHERE name = ?");
    query.bind(1, name);
    return query.executeStep();
  });
}

std::optional<double> Reader::series_peak(std::int64_t trial_id, const std::string& name) const {
  return reading(shown_path_, [&] {
    Statement query(*database_, "SELECT max(value) FROM series WHERE name = ? AND trial_id = ?");
    query.bind(1, name);
    query.bind(2, trial_id);
    query.executeStep();
    return query.isColumnNull(0) ? std::nullopt : std::optional(query.getColumn(0).getDouble());
  });
}

std::vector<Launch> Reader::launches(std::int64_t trial_id) const {
  return reading(shown_path_, [&] {
    std::vector<Launch> launches;
    RowReader<Launch> read_launch;
    select(*database_, "SELECT * FROM launches WHERE trial_id = ? ORDER BY is_final, node",
           trial_id, [&](Statement& row) {
             Launch& launch = launches.emplace_back(read_launch(row));
             read_launch_details(*database_, row.getColumn("id").getInt64(), launch);
           });
    return launches;
  });
}

std::vector<search::RuledOut> Reader::pruned() const {
  return reading(shown_path_, [&] {
    return select_all<search::RuledOut>(*database_, "SELECT * FROM pruned ORDER BY rowid");
  });
}

std::vector<search::RuledOut> Reader::first_pruned(const std::string& rule,
                                                   std::int64_t most) const {
  return reading(shown_path_, [&] {
    return select_all<search::RuledOut>(
        *database_, "SELECT * FROM pruned WHERE rule = ? ORDER BY rowid LIMIT ?", rule, most);
  });
}

std::map<std::string, std::int64_t> Reader::pruned_counts() const {
  return reading(shown_path_, [&] {
    return select_counts(*database_, "SELECT rule, count FROM pruned_counts WHERE count > 0");
  });
}

std::map<std::string, std::int64_t> Reader::static_rule_counts() const {
  return reading(shown_path_, [&] {
    return select_counts(*database_, "SELECT rule, count FROM static_rule_counts");
  });
}

}  // namespace partune::storage
