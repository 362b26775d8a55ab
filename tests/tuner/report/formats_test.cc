// One sweep in each format.
#include "storage/scratch_folder.h"
#include "tests/tuner/report/recorded_sweep.h"
#include "tuner/report/html_data.h"
#include "tuner/report/output.h"
#include "tuner/text/encoding.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class ReportFormats : public RecordedSweep {
 protected:
  Report read_back(const std::string& text) const {
    write_file_atomically(folder_.path() / "r.json", text);
    return read_json_report(folder_.path() / "r.json");
  }

 private:
  storage::ScratchFolder folder_;
};

TEST_F(ReportFormats, TextMarkdownAndCsvAreAsKept) {
  for (const std::string format : {"text", "md", "csv"})
    EXPECT_EQ(render(report(), format), read_file("tests/data/reports/sweep." + format));
}

TEST_F(ReportFormats, JsonHasTheFieldsOfTheContract) {
  const Json found = json();
  EXPECT_EQ(found["format"], 1);
  EXPECT_EQ(found["state"], "finished");
  EXPECT_EQ(found["baseline"], nullptr);
  EXPECT_EQ(found["best"]["id"], 5);
  EXPECT_EQ(found["best"]["score"], 1414);
  EXPECT_EQ(found["best"]["config"]["micro_batch_size"], 2);
  EXPECT_EQ(found["best"]["command"], Json({"python3", "train.py", "--mp", "1", "--mbs", "2"}));
  EXPECT_EQ(found["pruned"].at(0)["rule"], "H3");
  ASSERT_EQ(found["trials"].size(), 6);
  EXPECT_EQ(found["trials"][0]["peak_memory_mib"], 500);
  const Json& last = found["trials"][5];
  EXPECT_EQ(Json({last["id"], last["outcome"], last["cause"], last["score"], last["log_dir"]}),
            Json({6, "oom", "gpu_oom", nullptr, "/sweeps/Job6"}));
}

TEST_F(ReportFormats, JsonReadsBackAsTheSameTrialsAndWinner) {
  add(1, 2).result = {.outcome = search::Outcome::kOk,
                      .score = 1400,
                      .score_error = 3,
                      .step_s = 0.5,
                      .steps = 40,
                      .warm_up_steps = 4};
  trials.back().result->had_neighbours = true;
  const Report before = report();
  const Report after = read_back(render_json(before));
  EXPECT_EQ(after.listed, before.listed);
  EXPECT_EQ(after.winner()->score, before.winner()->score);
  Json expected = json();
  for (Json& each : expected["trials"]) each["log_dir"] = each["rank"] = nullptr;  // not read
  EXPECT_EQ(Json::parse(render_json(after))["trials"], expected["trials"]);
}

TEST_F(ReportFormats, JsonThatWeDidNotWriteIsRefusedWithTheReason) {
  const auto refusal = [&](const char* pointer, const Json& value) {
    Json edited = json();
    edited[Json::json_pointer(pointer)] = value;
    return [this, edited] { read_back(edited.dump()); };
  };
  EXPECT_THAT(refusal("/format", 2), ThrowsMessage<InputError>(HasSubstr("newer partune")));
  EXPECT_THAT(refusal("/sweep/trials", 9), ThrowsMessage<InputError>(HasSubstr("only some")));
  EXPECT_THAT(refusal("/trials/0/id", 2), ThrowsMessage<InputError>(HasSubstr("have one id")));
  EXPECT_THAT(refusal("/trials/0/outcome", "good"),
              ThrowsMessage<InputError>(HasSubstr("\"good\"")));
  EXPECT_THAT([&] { read_back(std::string(100'000, '[')); },
              ThrowsMessage<InputError>(HasSubstr("nested too deeply")));
}

TEST_F(ReportFormats, ThePageHasEachTrialsCurveAndItsPlaceInTheMap) {
  trial(5).config.set(search::Dim::kRecompute, 1).set("kernel", "flash mbs=2");
  const Json data = page_data(report());
  EXPECT_EQ(data["facets"], Json({"layout", "recompute", "micro batch", "kernel "}));
  EXPECT_EQ(data["winnerId"], 5);
  EXPECT_EQ(data["trials"][0]["position"],
            Json({"dp2 mp1 pp1", "recompute=full", "mbs2", "kernel=flash mbs=2"}));
  EXPECT_EQ(data["trials"][0]["curve"], Json({1, 7, 0, 2, 9, 1}));
  EXPECT_EQ(data["pruned"][0][3], Json({"dp2 mp1 pp1", "no recompute", "mbs8"}));
  EXPECT_EQ(page_summary(report())["chips"],
            Json({"dp2", "mp1", "pp1", "mbs2", "recompute=full", "kernel=flash mbs=2"}));
}

TEST_F(ReportFormats, OtherPeoplesTextStaysText) {
  const std::string hostile = "=1+1 </script><img src=x> \x1b[31m \xff";
  run.name = run.metric_name = trial(2).evidence.line = hostile;
  trial(5).config.set("@k", hostile);
  for (const std::string& format : kReportFormats) {
    const std::string output = render(report(), format);
    EXPECT_TRUE(is_utf8(output) && output.find('\x1b') == std::string::npos) << format;
  }
  EXPECT_THAT(render_html(report()), Not(HasSubstr("<img src=x")));
  EXPECT_THAT(render_csv(report()), HasSubstr(",'=1+1 "));
}

TEST_F(ReportFormats, ASweepThatHasNoTrialYetCanBeShown) {
  trials.clear();
  run.ending = "";
  expect_said("No trial has finished yet");
  EXPECT_EQ(json()["best"], nullptr);
  EXPECT_EQ(std::ranges::count(render_csv(report()), '\n'), 1);
}

}  // namespace
}  // namespace partune::tuner
