#include "storage/writer.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>
#include <chrono>

#include "storage/json_columns.h"
#include "storage/open.h"
#include "storage/rows.h"

namespace partune::storage {
namespace {

using SQLite::Database;
using SQLite::Statement;

constexpr int kBusySliceMs = 200;
constexpr double kUsualWaitS = 30;

std::string to_column(search::Outcome outcome) { return std::string(to_string(outcome)); }
std::string to_column(search::Purpose purpose) { return std::string(to_string(purpose)); }

std::string to_column(search::Direction direction) {
  return direction == search::Direction::kMinimize ? "minimize" : "maximize";
}

std::string to_column(const search::Cause& cause) { return cause.name(); }

std::string to_column(const std::vector<Flag>& flags) {
  std::string text;
  for (const std::string& word : names_of(flags)) text += (text.empty() ? "" : " ") + word;
  return text;
}

using storage::to_column;

template <typename Field>
void bind_field(Statement& statement, int index, const Field& field) {
  if constexpr (std::is_integral_v<Field>) {
    statement.bind(index, static_cast<std::int64_t>(field));
  } else if constexpr (std::is_same_v<Field, double> || std::is_convertible_v<Field, std::string>) {
    statement.bind(index, field);
  } else if constexpr (requires { field.has_value(); }) {
    field ? bind_field(statement, index, *field) : statement.bind(index);
  } else {
    statement.bind(index, to_column(field));
  }
}

void execute(Statement& statement, const auto&... values) {
  int index = 0;
  statement.reset();
  (bind_field(statement, ++index, values), ...);
  statement.exec();
}

void execute(const Database& database, const char* sql, const auto&... values) {
  Statement statement(database, sql);
  execute(statement, values...);
}

// Inserts rows made of some key columns and the columns of the given records.
template <typename... Records>
class Insert {
 public:
  Insert(const Database& database, std::string_view table, const std::string& key_columns,
         std::string_view verb = "INSERT")
      : statement_(database, sql(verb, table, key_columns)) {}

  void operator()(Records... records, const auto&... keys) {
    int index = 0;
    statement_.reset();
    (bind_field(statement_, ++index, keys), ...);
    const auto bind_next = [&](const char*, const auto& field) {
      bind_field(statement_, ++index, field);
    };
    (each_column(records, bind_next), ...);
    statement_.exec();
  }

 private:
  static std::string sql(std::string_view verb, std::string_view table, std::string columns) {
    const auto append = [&](const char* name, const auto&) {
      columns.append(columns.empty() ? "" : ", ").append(name);
    };
    const auto append_all = [&](auto record) { each_column(record, append); };
    (append_all(Records{}), ...);
    std::string marks = "?";
    for (auto count = std::ranges::count(columns, ','); count > 0; --count) marks += ", ?";
    return fmt::format("{} INTO {} ({}) VALUES ({})", verb, table, columns, marks);
  }

  Statement statement_;
};

void insert_pruned(Database& database, std::span<const search::RuledOut> pruned) {
  Insert<search::RuledOut> insert(database, "pruned", "identity", "REPLACE");
  Statement has_run(
      database, "SELECT 1 FROM trials WHERE identity = ? AND NOT set_aside AND NOT out_of_space");
  for (const search::RuledOut& each : pruned) {
    const std::string identity = each.config.identity();
    has_run.reset();
    has_run.bind(1, identity);
    if (!has_run.executeStep()) insert(each, identity);
  }
}

void insert_trial(const Database& database, const Trial& trial) {
  Insert<Trial>(database, "trials", "identity")(trial, trial.config.identity());
  execute(database, "DELETE FROM pruned WHERE identity = ?", trial.config.identity());
}

void insert_result(const Database& database, const Trial& trial) {
  Insert<search::Result, Evidence>(database, "results", "trial_id")(trial.result.value(),
                                                                    trial.evidence, trial.id);
}

void insert_launch(const Database& database, std::int64_t trial_id, const Launch& launch) {
  Insert<Launch>(database, "launches", "trial_id")(launch, trial_id);
  const std::int64_t id = database.getLastInsertRowid();

  Statement add_word(database, "INSERT INTO launch_words VALUES (?, ?, ?, ?)");
  int position = 0;
  for (const std::string& word : launch.program) execute(add_word, id, position++, true, word);
  for (const std::string& word : launch.script_args) execute(add_word, id, position++, false, word);

  Statement add_variable(database, "INSERT INTO launch_variables VALUES (?, ?, ?)");
  for (const auto& [name, value] : launch.env) execute(add_variable, id, name, value);

  Insert<ArgumentFile> add_file(database, "launch_files", "launch_id");
  for (const ArgumentFile& file : launch.files) add_file(file, id);

  Statement add_edit(database, "INSERT INTO edits VALUES (NULL, ?, ?, ?, ?, ?)");
  Statement add_edit_word(database, "INSERT INTO edit_words VALUES (?, ?, ?, ?)");
  for (const auto& [reason, place, before, after] : launch.edits) {
    execute(add_edit, id, kEditReasons[static_cast<int>(reason)], kPlaceForms[place.form],
            place.name, place.key);
    const std::int64_t edit_id = database.getLastInsertRowid();
    position = 0;
    for (const std::string& word : before) execute(add_edit_word, edit_id, position++, false, word);
    for (const std::string& word : after) execute(add_edit_word, edit_id, position++, true, word);
  }
}

void update_progress(const Database& database, const Run& run) {
  execute(
      database,
      "UPDATE runs SET search_s = ?, trials_left = ?, ending = ?, ending_reason = ? WHERE id = ?",
      run.search_s, run.trials_left, run.ending, run.ending_reason, run.id);
}

void update_standing(const Database& database, std::span<const Trial> trials) {
  Statement update(database, "UPDATE trials SET set_aside = ?, out_of_space = ? WHERE id = ?");
  for (const Trial& trial : trials) execute(update, trial.set_aside, trial.out_of_space, trial.id);
}

std::int64_t latest_run_id(Database& database) {
  return database.execAndGet("SELECT coalesce(max(id), 0) FROM runs").getInt64();
}

std::string_view remedy_for(const SQLite::Exception& error) {
  if (error.getExtendedErrorCode() == SQLITE_READONLY_DBMOVED) {
    return "it was moved or deleted while the sweep ran; put it back";
  }
  switch (error.getErrorCode()) {
    case SQLITE_BUSY: return "close the program that is reading it";
    case SQLITE_CONSTRAINT: return "another program has changed it; end that program";
    case SQLITE_FULL: return "free some space on its disk";
    default: return "check that its folder exists, is writable and has free space";
  }
}

}  // namespace

Writer::Writer(const std::filesystem::path& path) : Reader(open_for_writing(path), path.string()) {
  database_->setBusyTimeout(kBusySliceMs);
}

Writer::~Writer() {
  if (database_) database_->tryExec("PRAGMA journal_mode = DELETE");  // removes the empty journal
}

void Writer::on_blocked(std::function<bool(double)> keep_waiting) {
  keep_waiting_ = std::move(keep_waiting);
}

void Writer::transact(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    try {
      SQLite::Transaction transaction(*database_, SQLite::TransactionBehavior::EXCLUSIVE);
      if (run_id_ != 0 && latest_run_id(*database_) != run_id_) {
        throw StorageError(fmt::format(
            "another partune has taken over {} while this one was suspended or cut off from it, so "
            "this one stops; `partune status` shows how the other is doing",
            shown_path_));
      }
      work();
      transaction.commit();
      return;
    } catch (const SQLite::Exception& error) {
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      if (error.getErrorCode() == SQLITE_BUSY &&
          (keep_waiting_ ? keep_waiting_(waited.count()) : waited.count() < kUsualWaitS)) {
        continue;
      }
      throw StorageError(fmt::format("cannot write {} ({}): {}, then run the same command to go on",
                                     shown_path_, error.what(), remedy_for(error)));
    }
  }
}

void Writer::begin_run(Run& run, std::span<const search::RuledOut> pruned,
                       const std::map<std::string, std::int64_t>& static_rule_counts) {
  transact([&] {
    run.id = latest_run_id(*database_) + 1;
    Insert<Run>(*database_, "runs", "")(run);
    Statement add_fact(*database_, "INSERT INTO run_facts VALUES (?, ?, ?, ?)");
    for (const auto& [kind, facts] : kFactKinds) {
      for (const auto& [name, value] : run.*facts) execute(add_fact, run.id, kind, name, value);
    }
    for (const auto& [name, value] : to_rows(run.settings))
      execute(add_fact, run.id, "setting", name, value);
    for (const std::string& name : run.goal.allowed) execute(add_fact, run.id, "allowed", name, "");
    for (const search::Requirement& each : run.goal.requirements)
      execute(add_fact, run.id, "requirement", each.text(), each.figure());
    database_->exec("DELETE FROM pruned; DELETE FROM static_rule_counts");
    insert_pruned(*database_, pruned);
    for (const auto& [rule, count] : static_rule_counts) {
      execute(*database_, "INSERT INTO static_rule_counts VALUES (?, ?)", rule, count);
    }
  });
  run_id_ = run.id;
}

void Writer::save_progress(const Run& run) {
  transact([&] {
    update_progress(*database_, run);
    for (const auto& [topic, note] : run.notes) {
      execute(*database_, "REPLACE INTO run_facts VALUES (?, 'note', ?, ?)", run.id, topic, note);
    }
  });
}

void Writer::add_inputs(const InputStamps& inputs) {
  if (inputs.empty()) return;
  transact([&] {
    for (const auto& [name, value] : to_rows({.inputs = inputs})) {
      execute(*database_, "INSERT OR IGNORE INTO run_facts VALUES (?, 'setting', ?, ?)", run_id_,
              name, value);
    }
  });
}

void Writer::add_pruned(std::span<const search::RuledOut> pruned) {
  if (!pruned.empty()) transact([&] { insert_pruned(*database_, pruned); });
}

void Writer::begin_trial(const Run& run, const Trial& trial, std::span<const Launch> launches) {
  transact([&] {
    insert_trial(*database_, trial);
    for (const Launch& launch : launches) insert_launch(*database_, trial.id, launch);
    update_progress(*database_, run);
  });
}

void Writer::finish_trial(const Run& run, const Trial& trial,
                          std::span<const search::Sample> samples, const Series& series) {
  transact([&] {
    insert_result(*database_, trial);
    Insert<search::Sample> insert(*database_, "samples", "trial_id, position");
    int position = 0;
    for (const search::Sample& sample : samples) insert(sample, trial.id, position++);
    Statement add_point(*database_, "INSERT INTO series VALUES (?, ?, ?, ?)");
    for (const auto& [name, curve] : series) {
      for (const auto& [step, value] : curve) execute(add_point, trial.id, name, step, value);
    }
    update_standing(*database_, {&trial, 1});
    update_progress(*database_, run);
  });
}

void Writer::import_trials(std::span<const Trial> trials) {
  transact([&] {
    for (const Trial& trial : trials) {
      insert_trial(*database_, trial);
      insert_result(*database_, trial);
    }
  });
}

void Writer::add_launches(const std::map<std::int64_t, std::vector<Launch>>& by_trial_id) {
  if (by_trial_id.empty()) return;
  transact([&] {
    for (const auto& [trial_id, launches] : by_trial_id) {
      for (const Launch& launch : launches) insert_launch(*database_, trial_id, launch);
    }
  });
}

void Writer::relabel(const Trial& trial) {
  transact([&] {
    Statement update(*database_, "UPDATE trials SET config = ?, identity = ? WHERE id = ?");
    execute(update, to_column(trial.config), trial.config.identity(), trial.id);
  });
}

void Writer::save_standing(std::span<const Trial> trials) {
  if (!trials.empty()) transact([&] { update_standing(*database_, trials); });
}

}  // namespace partune::storage
