// The tables of a sweep's database, and the steps from each format version to the next.
#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Transaction.h>
#include <fmt/core.h>

#include <array>

#include "storage/open.h"
#include "storage/records.h"

namespace partune::storage {
namespace {

constexpr int kApplicationId = 0x5054554e;  // "PTUN"

constexpr const char* kVersion1 = R"sql(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  started_unix_s REAL NOT NULL,
  name TEXT NOT NULL,
  tuner_file TEXT NOT NULL,
  spec_json TEXT NOT NULL,
  metric_name TEXT NOT NULL,
  direction TEXT NOT NULL CHECK (direction IN ('maximize', 'minimize')),
  memory_limit_mib REAL,
  algorithm TEXT NOT NULL,
  model TEXT NOT NULL,
  hardware TEXT NOT NULL,
  script TEXT NOT NULL,
  python TEXT NOT NULL,
  working_dir TEXT NOT NULL,
  simulated_nodes INTEGER NOT NULL,
  candidate_count INTEGER NOT NULL,
  search_s REAL NOT NULL,
  trials_left INTEGER NOT NULL,
  ending TEXT NOT NULL,
  ending_reason TEXT NOT NULL
);
CREATE TABLE run_facts (
  run_id INTEGER NOT NULL REFERENCES runs,
  kind TEXT NOT NULL,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (run_id, kind, name)
) WITHOUT ROWID;
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL REFERENCES runs,
  config TEXT NOT NULL,
  identity TEXT NOT NULL,
  purpose TEXT NOT NULL,
  retry_of INTEGER REFERENCES trials,
  reason TEXT NOT NULL,
  predicted_score REAL,
  predicted_memory_mib REAL,
  predicted_fit_probability REAL,
  global_batch_size INTEGER NOT NULL,
  log_dir TEXT NOT NULL,
  hosts TEXT NOT NULL,
  devices TEXT NOT NULL,
  started_unix_s REAL NOT NULL,
  imported_from TEXT NOT NULL,
  imported_header TEXT NOT NULL,
  imported_line TEXT NOT NULL,
  set_aside INTEGER NOT NULL,
  out_of_space INTEGER NOT NULL
);
CREATE INDEX trials_by_identity ON trials (identity);
CREATE TABLE results (
  trial_id INTEGER PRIMARY KEY REFERENCES trials,
  outcome TEXT NOT NULL,
  cause TEXT NOT NULL,
  score REAL,
  score_error REAL,
  peak_memory_mib REAL,
  memory_of_first_stage INTEGER NOT NULL,
  memory_growing INTEGER NOT NULL,
  device_oom INTEGER NOT NULL,
  step_s REAL,
  startup_s REAL,
  duration_s REAL NOT NULL,
  rank INTEGER,
  evidence TEXT NOT NULL,
  exit_code INTEGER,
  memory_kind TEXT NOT NULL,
  log_memory_mib REAL,
  device_memory_mib REAL,
  flags TEXT NOT NULL
);
CREATE TABLE samples (
  trial_id INTEGER NOT NULL REFERENCES trials,
  position INTEGER NOT NULL,
  step INTEGER,
  rank INTEGER NOT NULL,
  value REAL,
  elapsed_s REAL NOT NULL,
  steady INTEGER NOT NULL,
  PRIMARY KEY (trial_id, position)
) WITHOUT ROWID;
CREATE TABLE launches (
  id INTEGER PRIMARY KEY,
  trial_id INTEGER NOT NULL REFERENCES trials,
  is_final INTEGER NOT NULL,
  node INTEGER NOT NULL,
  output_dir TEXT,
  UNIQUE (trial_id, is_final, node)
);
CREATE TABLE launch_words (
  launch_id INTEGER NOT NULL REFERENCES launches,
  position INTEGER NOT NULL,
  is_program INTEGER NOT NULL,
  word TEXT NOT NULL,
  PRIMARY KEY (launch_id, position)
) WITHOUT ROWID;
CREATE TABLE launch_variables (
  launch_id INTEGER NOT NULL REFERENCES launches,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (launch_id, name)
) WITHOUT ROWID;
CREATE TABLE launch_files (
  launch_id INTEGER NOT NULL REFERENCES launches,
  original TEXT NOT NULL,
  path TEXT NOT NULL,
  content TEXT NOT NULL
);
CREATE INDEX launch_files_by_launch ON launch_files (launch_id);
CREATE TABLE pruned (
  identity TEXT NOT NULL UNIQUE,
  config TEXT NOT NULL,
  rule TEXT NOT NULL,
  reason TEXT NOT NULL
);
CREATE TABLE static_rule_counts (
  rule TEXT PRIMARY KEY,
  count INTEGER NOT NULL
);

CREATE VIEW trial_summary AS
SELECT id, outcome, cause, score, score_error, peak_memory_mib, duration_s, purpose,
       NOT set_aside AND NOT out_of_space AS counts,
       json_extract(config, '$.dp_degree') AS dp_degree,
       json_extract(config, '$.mp_degree') AS mp_degree,
       json_extract(config, '$.pp_degree') AS pp_degree,
       json_extract(config, '$.vpp_degree') AS vpp_degree,
       json_extract(config, '$.sharding_degree') AS sharding_degree,
       json_extract(config, '$.sharding_stage') AS sharding_stage,
       json_extract(config, '$.micro_batch_size') AS micro_batch_size,
       json_extract(config, '$.use_recompute') AS use_recompute,
       json_extract(config, '$.recompute_granularity') AS recompute_granularity,
       config, identity
FROM trials LEFT JOIN results ON trial_id = id;

CREATE VIEW candidate_scores AS
SELECT config, count(*) AS trials, avg(score) AS mean_score, max(peak_memory_mib) AS peak_memory_mib
FROM trial_summary WHERE counts AND outcome = 'ok' GROUP BY identity
ORDER BY mean_score * (SELECT CASE direction WHEN 'maximize' THEN -1 ELSE 1 END
                       FROM runs ORDER BY id DESC LIMIT 1);

CREATE VIEW failures AS
SELECT id, outcome, cause, rank, evidence, exit_code, config, log_dir
FROM trials JOIN results ON trial_id = id WHERE outcome != 'ok';

CREATE VIEW trial_settings AS
SELECT trials.id AS trial_id, key AS dimension, value FROM trials, json_each(config);
)sql";

constexpr const char* kVersion2 = R"sql(
ALTER TABLE runs ADD COLUMN device_memory_mib REAL;
ALTER TABLE runs ADD COLUMN planned_steps INTEGER;
ALTER TABLE runs ADD COLUMN planned_seconds REAL;
ALTER TABLE runs ADD COLUMN checks_loss INTEGER NOT NULL DEFAULT 1;

ALTER TABLE results ADD COLUMN steps INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN warm_up_steps INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN warm_up_depth REAL NOT NULL DEFAULT 1;
ALTER TABLE results ADD COLUMN stall_period INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN cut_short INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN had_neighbours INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN total_steps INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN counts_micro_batches INTEGER NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN memory_growth_mib_per_step REAL;
UPDATE results SET
  steps = (SELECT count(*) FROM samples WHERE samples.trial_id = results.trial_id),
  warm_up_steps = coalesce(
    (SELECT min(position) FROM samples WHERE samples.trial_id = results.trial_id AND steady), 0),
  cut_short = instr(flags, 'score_tight') OR instr(flags, 'cannot_win');

CREATE TABLE series (
  trial_id INTEGER NOT NULL REFERENCES trials,
  name TEXT NOT NULL,
  step INTEGER NOT NULL,
  value REAL NOT NULL,
  PRIMARY KEY (name, trial_id, step)
) WITHOUT ROWID;

CREATE INDEX pruned_by_rule ON pruned (rule);
CREATE TABLE pruned_counts (
  rule TEXT PRIMARY KEY,
  count INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO pruned_counts SELECT rule, count(*) FROM pruned GROUP BY rule;
CREATE TRIGGER count_pruned AFTER INSERT ON pruned BEGIN
  INSERT INTO pruned_counts VALUES (new.rule, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER uncount_pruned AFTER DELETE ON pruned BEGIN
  UPDATE pruned_counts SET count = count - 1 WHERE rule = old.rule;
END;
)sql";

constexpr const char* kVersion3 = R"sql(
ALTER TABLE results ADD COLUMN training TEXT NOT NULL DEFAULT '{}';
ALTER TABLE results ADD COLUMN other_cores REAL NOT NULL DEFAULT 0;
ALTER TABLE results ADD COLUMN delay_share REAL NOT NULL DEFAULT 0;

CREATE TABLE edits (
  id INTEGER PRIMARY KEY,
  launch_id INTEGER NOT NULL REFERENCES launches,
  reason TEXT NOT NULL,
  form TEXT NOT NULL,
  name TEXT NOT NULL,
  key TEXT NOT NULL
);
CREATE INDEX edits_by_launch ON edits (launch_id);
ALTER TABLE results ADD COLUMN unlisted_memory_mib REAL;
ALTER TABLE results ADD COLUMN device_load TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN throttling TEXT NOT NULL DEFAULT '';
CREATE TABLE edit_words (
  edit_id INTEGER NOT NULL REFERENCES edits,
  position INTEGER NOT NULL,
  is_after INTEGER NOT NULL,
  word TEXT NOT NULL,
  PRIMARY KEY (edit_id, position)
) WITHOUT ROWID;
)sql";

// Step n leads from format n to n + 1. A released step never changes: add one instead.
constexpr std::array kMigrations{kVersion1, kVersion2, kVersion3};

int pragma(SQLite::Database& database, const char* name) {
  return database.execAndGet(fmt::format("PRAGMA {}", name)).getInt();
}

}  // namespace

bool has_current_format(SQLite::Database& database) {
  return pragma(database, "application_id") == kApplicationId &&
         pragma(database, "user_version") == std::ssize(kMigrations);
}

void migrate(SQLite::Database& database, const std::string& shown_path) {
  const int version = pragma(database, "user_version");
  const bool is_empty = database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0;
  if (version < 0 || (!is_empty && pragma(database, "application_id") != kApplicationId)) {
    throw OpenError(fmt::format(
        "{} is an SQLite database, but not one of partune's; name the STEM.db of a sweep",
        shown_path));
  }
  const int current = std::ssize(kMigrations);
  if (version > current) {
    throw OpenError(
        fmt::format("{} was written by a newer partune (format {}; this one reads up to {}); "
                    "upgrade partune to open it",
                    shown_path, version, current));
  }
  if (version == current) return;

  SQLite::Transaction transaction(database);
  for (int step = version; step < current; ++step) database.exec(kMigrations[step]);
  database.exec(
      fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, current));
  transaction.commit();
}

}  // namespace partune::storage
