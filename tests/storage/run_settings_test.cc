#include "storage/run_settings.h"

#include <gtest/gtest.h>

#include "storage/reader.h"

namespace partune::storage {
namespace {

TEST(RunSettings, EveryFieldHasItsReleasedRow) {
  const RunSettings settings{
      .measuring = {"ips (\\S+)",
                    "m.json",
                    20,
                    "micro_batch",
                    0,
                    40,
                    600,
                    1.5,
                    true,
                    true,
                    {{"mbs", {"b=(.)", "${x}"}}}},
      .writing = {{"--out", "--save"}, true, {"/a,b", "/c d"}, true},
      .line = {"torchrun a.py",
               {"KEY"},
               {"sft.yaml"},
               "sub",
               {"A", "B"},
               {{"EMPTY", ""}},
               {"PARTUNE_X"},
               {{"--tp", "1"}}},
      .digests = {"5a", {{"KEY", {ValueSource::kScript, "d1"}}}, {{"command", "d2"}}},
      .typed = {{"bash", ""}, {{"N", "2"}}, "/w", "a.py", {"x", "y"}, {"--x"}},
      .script_sources = "12345",
      .inputs = {{"a b.json", {true, "2 ff"}}, {"data", {false, "9 1"}}}};
  const Facts rows{{"metric_regex", "ips (\\S+)"},
                   {"metric_file", "m.json"},
                   {"metric_average_window", "20"},
                   {"step_unit", "micro_batch"},
                   {"min_steps", "0"},
                   {"long_trial_steps", "40"},
                   {"long_trial_s", "600"},
                   {"time_limit_s", "1.5"},
                   {"early_stop", ""},
                   {"no_hang_detection", ""},
                   {"echo_regex mbs", "b=(.)"},
                   {"echo_expr mbs", "${x}"},
                   {"output_options", "--out,--save"},
                   {"keep_trial_output", ""},
                   {"writable", "/a,b\n/c d"},
                   {"script_writes_files", ""},
                   {"command_head", "torchrun a.py"},
                   {"command_head_needs", "KEY"},
                   {"command_tool_arg 000000", "sft.yaml"},
                   {"command_folder", "sub"},
                   {"command_unsets", "A,B"},
                   {"command_variable EMPTY", ""},
                   {"variables_read", "PARTUNE_X"},
                   {"default --tp", "1"},
                   {"salt", "5a"},
                   {"withheld KEY", "script d1"},
                   {"defining_digest command", "d2"},
                   {"typed_word 000000", "bash"},
                   {"typed_word 000001", ""},
                   {"typed_variable N", "2"},
                   {"typed_folder", "/w"},
                   {"typed_job", "a.py"},
                   {"varied_names", "x,y"},
                   {"own_argument 000000", "--x"},
                   {"script_sources", "12345"},
                   {"input a b.json", "generated 2 ff"},
                   {"input data", "9 1"}};
  EXPECT_EQ(to_rows(settings), rows);
  EXPECT_EQ(settings_from_rows(rows), settings);
}

TEST(RunSettings, WhatIsNotRecordedHasNoRow) {
  EXPECT_EQ(to_rows({}), Facts{});
  EXPECT_EQ(settings_from_rows({{"of_a_later_version", "1"}, {"output_options", ""}}),
            RunSettings{});
}

TEST(RunSettings, WordsKeepTheirOrderBeyondTen) {
  RunSettings settings;
  for (int word = 120; word > 0; --word) settings.typed.words.push_back(std::to_string(word));
  EXPECT_EQ(settings_from_rows(to_rows(settings)), settings);
}

TEST(RunSettings, ThoseOfReleasedFormatsAreRead) {
  for (const char* path :
       {"tests/data/databases/format-1.db", "tests/data/databases/format-2.db"}) {
    const RunSettings settings = Reader(path).runs().back().settings;
    EXPECT_TRUE(settings.measuring.early_stop) << path;
    EXPECT_GT(settings.measuring.time_limit_s, 0) << path;
    EXPECT_FALSE(settings.writing.output_options.empty()) << path;
  }
}

}  // namespace
}  // namespace partune::storage
