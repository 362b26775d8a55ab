#include <SQLiteCpp/Database.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "storage/writer.h"

namespace partune::storage {
namespace {

namespace fs = std::filesystem;
using search::Config;
using search::Dim;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string bytes_of(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

class DatabaseTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  Trial trial(std::int64_t id, int mp) const {
    return {.id = id, .run_id = run.id, .config = Config().set(Dim::kMp, mp)};
  }

  void write_one_trial() {
    Writer writer(path);
    writer.begin_run(run, {}, {});
    writer.begin_trial(run, trial(1, 1), {});
  }

  void expect_refusal(const std::string& words) const {
    EXPECT_THAT([&] { Reader(path).trials(); }, ThrowsMessage<OpenError>(HasSubstr(words)));
  }

  const fs::path folder = fs::temp_directory_path() / ("storage-test-" + std::to_string(getpid()));
  const fs::path path = folder / "sweep.db";
  storage::Run run{.name = "sweep", .metric_name = "it's \"ips\"; --"};
};

TEST_F(DatabaseTest, ASnapshotHasWhatIsStillInAWriteAheadLog) {
  Writer writer(path);
  writer.begin_run(run, {}, {});
  SQLite::Database client(path.string(), SQLite::OPEN_READWRITE);
  ASSERT_EQ(client.execAndGet("PRAGMA journal_mode = WAL").getString(), "wal");
  writer.begin_trial(run, trial(1, 1), {});
  ASSERT_GT(fs::file_size(path.string() + "-wal"), 0);
  EXPECT_EQ(Reader(path).trials().size(), 1);
}

TEST_F(DatabaseTest, RunsComeBackAsWritten) {
  run.goal = {search::Direction::kMinimize, 1000.5};
  run.model = {.global_batch_size = 1LL << 40, .num_layers = 32, .gated_mlp = false};
  run.hardware = {.nodes = 4, .gpu_model = "H100"};
  run.environment = {{"NCCL_ALGO", "Ring"}};
  run.defining = {{"script", "a"}};
  Writer(path).begin_run(run, {}, {{"S2", 7}});

  const Reader reader(path);
  const storage::Run read = reader.runs().at(0);
  EXPECT_EQ(read.metric_name, run.metric_name);
  EXPECT_EQ(read.goal.direction, search::Direction::kMinimize);
  EXPECT_EQ(read.goal.memory_limit_mib, 1000.5);
  EXPECT_EQ(read.model.global_batch_size, 1LL << 40);
  EXPECT_EQ(read.model.gated_mlp, false);
  EXPECT_EQ(read.model.tied_embeddings, std::nullopt);
  EXPECT_EQ(read.hardware.gpu_model, "H100");
  EXPECT_EQ(read.environment, run.environment);
  EXPECT_EQ(read.defining, run.defining);
  EXPECT_EQ(reader.static_rule_counts().at("S2"), 7);
}

TEST_F(DatabaseTest, TrialsComeBackAsWritten) {
  Writer writer(path);
  writer.begin_run(run, {}, {});
  Trial written = trial(1, 2);
  written.config.set("kernel", "flash").set("ratio", 2.0).set("fuse", true);
  written.prediction.score = 9;
  const std::vector<Launch> launches{
      {.program = {"python", "-u", "a.py"},
       .script_args = {"", "two words", "\xff\n"},
       .env = {{"PARTUNE_MP_DEGREE", "2"}},
       .files = {{"a.json", "Job1/a.json", "{}"}},
       .edits = {{Edit::Reason::kSafety, {Place::kFile, "a.json", "b.c"}, {"1"}, {}},
                 {.place = {.name = "--x"}, .before = {"--x", ""}, .after = {"--x", "\xff"}}}},
      {.is_final = true, .output_dir = "out"}};
  writer.begin_trial(run, written, launches);
  EXPECT_FALSE(Reader(path).trials().at(0).result);

  written.result = {.outcome = search::Outcome::kOk, .score = 0.1};
  written.evidence = {.rank = 3, .flags = {Flag::kFewSamples, Flag::kTimeLimit}};
  const std::vector<search::Sample> samples{{.step = 1, .value = 5}, {.value = 6, .steady = true}};
  writer.finish_trial(run, written, samples);

  const Reader reader(path);
  const Trial read = reader.trials().at(0);
  EXPECT_EQ(read.config.settings(), written.config.settings());
  EXPECT_EQ(read.prediction.score, 9);
  EXPECT_EQ(read.result->score, 0.1);
  EXPECT_EQ(read.result->peak_memory_mib, std::nullopt);
  EXPECT_EQ(read.evidence.flags, written.evidence.flags);
  EXPECT_EQ(reader.launches(1), launches);
  EXPECT_EQ(reader.all_samples().at(1).at(0).step, 1);
  EXPECT_TRUE(reader.all_samples().at(1).at(1).steady);
  EXPECT_THROW(writer.finish_trial(run, written, {}), StorageError);
}

TEST_F(DatabaseTest, ATriedCandidateIsNotPruned) {
  Writer writer(path);
  const std::vector<search::RuledOut> pruned{{trial(0, 1).config, "S7"},
                                             {trial(0, 2).config, "S7"}};
  writer.begin_run(run, pruned, {});
  writer.begin_trial(run, trial(1, 1), {});
  EXPECT_EQ(writer.pruned().size(), 1);
  writer.add_pruned(pruned);
  EXPECT_EQ(writer.pruned().size(), 1);
}

TEST_F(DatabaseTest, TheCountsFollowThePrunedRows) {
  using Counts = std::map<std::string, std::int64_t>;
  using Rows = std::vector<search::RuledOut>;
  Writer writer(path);
  writer.begin_run(
      run, Rows{{trial(0, 1).config, "a"}, {trial(0, 2).config, "a"}, {trial(0, 4).config, "a"}},
      {});
  writer.add_pruned(Rows{{trial(0, 2).config, "b"}});
  writer.begin_trial(run, trial(1, 1), {});
  EXPECT_EQ(writer.pruned_counts(), (Counts{{"a", 1}, {"b", 1}}));
  EXPECT_EQ(writer.first_pruned("a", 5).at(0).config[Dim::kMp], 4);
  writer.begin_run(run, {}, {});
  EXPECT_EQ(writer.pruned_counts(), Counts{});
}

TEST_F(DatabaseTest, ReadingInPlaceStartsAgainIfTheFileChanges) {
  Writer writer(path);
  writer.begin_run(run, {}, {});
  std::vector<std::size_t> seen;
  Reader::consult(path, [&](const Reader& reader) {
    seen.push_back(reader.trials().size());
    writer.begin_trial(run, trial(std::ssize(seen), 1), {});
  });
  EXPECT_THAT(seen, testing::ElementsAre(0, 1, 2, 3));  // the last from a private copy
}

TEST_F(DatabaseTest, AWriterStopsOnceAnotherHasBegunARun) {
  Writer first(path);
  first.begin_run(run, {}, {});
  storage::Run later = run;
  Writer(path).begin_run(later, {}, {});
  EXPECT_THAT([&] { first.save_progress(run); },
              ThrowsMessage<StorageError>(HasSubstr("taken over")));
}

TEST_F(DatabaseTest, AWriteWaitsForAForeignLockWhileSnapshotsIgnoreIt) {
  Writer writer(path);
  writer.begin_run(run, {}, {});
  SQLite::Database other(path.string(), SQLite::OPEN_READWRITE);
  other.exec("BEGIN EXCLUSIVE");
  EXPECT_EQ(Reader(path).runs().size(), 1);
  writer.on_blocked([](double) { return false; });
  EXPECT_THAT([&] { writer.save_progress(run); }, ThrowsMessage<StorageError>(HasSubstr("close")));

  writer.on_blocked([&](double) { return other.exec("COMMIT") >= 0; });
  writer.begin_trial(run, trial(1, 1), {});
  EXPECT_EQ(writer.trials().size(), 1);
}

TEST_F(DatabaseTest, ASnapshotRollsBackAHalfWrittenCommitWithoutTouchingTheFile) {
  write_one_trial();
  SQLite::Database other(path.string(), SQLite::OPEN_READWRITE);
  const std::string committed = bytes_of(path);
  // A tiny cache makes the uncommitted pages spill into the file.
  other.exec(
      "PRAGMA cache_size = 1; BEGIN; DELETE FROM trials;"
      "INSERT INTO static_rule_counts VALUES (hex(zeroblob(1000000)), 1)");
  const std::string half_written = bytes_of(path);
  ASSERT_NE(half_written, committed);
  EXPECT_EQ(Reader(path).trials().size(), 1);
  Reader::consult(path, [](const Reader& reader) { EXPECT_EQ(reader.trials().size(), 1); });
  EXPECT_EQ(bytes_of(path), half_written);
}

TEST_F(DatabaseTest, RefusesWhatItCannotRead) {
  expect_refusal("No such file");
  std::ofstream(path) << "job_id,mp_degree\n";
  expect_refusal("not a partune database");

  fs::remove(path);
  SQLite::Database(path.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec("CREATE TABLE guests (name)");
  expect_refusal("not one of partune's");
  EXPECT_THROW(Writer{path}, OpenError);

  fs::remove(path);
  write_one_trial();
  SQLite::Database(path.string(), SQLite::OPEN_READWRITE).exec("PRAGMA user_version = 999");
  expect_refusal("newer partune");

  fs::remove(path);
  write_one_trial();
  fs::resize_file(path, 5000);
  expect_refusal("damaged");
}

TEST(History, ARetryKeepsTheFirstAttemptsPurpose) {
  using search::Purpose;
  const search::History history = history_of({
      {.id = 1, .purpose = Purpose::kRunOff, .set_aside = true},
      {.id = 2, .purpose = Purpose::kRetry, .retry_of = 1, .set_aside = true},
      {.id = 3, .purpose = Purpose::kRetry, .retry_of = 2},
      {.id = 4, .out_of_space = true},
  });
  ASSERT_EQ(history.size(), 1);
  EXPECT_EQ(history[0].trial_id, 3);
  EXPECT_EQ(history[0].purpose, Purpose::kRunOff);
}

}  // namespace
}  // namespace partune::storage
