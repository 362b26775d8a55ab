#include "tuner/record/withheld.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tuner/record/value_kinds.h"
#include "tuner/record/withheld_record.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

using testing::ElementsAre;

JobOrigin origin_with(launcher::Environment inherited, const launcher::Environment& exported = {},
                      Words args = {}, std::string shell_text = "") {
  launcher::Environment environment = inherited;
  launcher::overlay(environment, exported);
  const Invocation command({"finetune.py", args});
  return {.inherited = inherited,
          .typed = {{"bash", "go.sh"}, std::move(inherited), "/nowhere"},
          .job = {.script = "finetune.py",
                  .script_args = std::move(args),
                  .environment = environment,
                  .folder = "/nowhere",
                  .shell_text = std::move(shell_text)},
          .command = command};
}

RC_GTEST_PROP(Mask, WhatItHidesComesBackAsItWas, ()) {
  const auto text_of = [](std::size_t size) {
    return *rc::gen::container<std::string>(size, rc::gen::element('a', 'b', '"', '$', '>'));
  };
  Mask mask;
  const std::string secret = text_of(9);
  mask.add("A", secret);
  mask.add("B", text_of(4));
  const std::string text = text_of(20) + secret + text_of(20);
  const std::string stored = mask.hide(text);
  RC_ASSERT(with_values(stored, mask.values()) == text);
  for (const TextPiece& piece : split_at_references(stored))
    RC_ASSERT(piece.text.find(secret) == std::string::npos);
}

TEST(Mask, PrefersTheLongestValueAndLeavesShortOnesInsideWords) {
  Mask mask;
  mask.add("PW", "abc123");
  mask.add("URL", "db://me:abc123@host");
  EXPECT_EQ(with_names(mask.hide("db://me:abc123@host abc123_x xabc123")), "$URL ${PW}_x xabc123");
}

TEST(Mask, KnowsOtherSpellings) {
  Mask mask;
  mask.add("PW", "a\"b c'd");
  mask.add("DB", "db://me:inner-part@host");
  EXPECT_EQ(with_names(mask.hide(R"(a\"b c'd, a%22b%20c%27d, a"b c''d, inner-part)")),
            "$PW_AS_JSON, $PW_AS_URL, $PW_AS_YAML, $DB_LOGIN");
}

TEST(Mask, AShellExpandsReferencesAndNothingElse) {
  EXPECT_EQ(shell_quote("$A b" + reference_to("KEY") + "x"), R"('$A b'"$KEY"x)");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(with_values("$KEY ${KEY} <withheld $>", {{"KEY", "1"}}), "$KEY ${KEY} <withheld $>");
}

TEST(ValueKinds, OrdinaryValues) {
  for (const char* value : {"", "out", "False", "3e-05", "0.000015", "0,1,2,3", "10.0.0.1:29500",
                            "2000000", "/data/not/yet", "./out/run_1", "Qwen/Qwen2.5-7B-Instruct",
                            "THUDM/glm-4-9b", "out/adamw_32bit", "/opt/a/bin:/opt/b/bin:"})
    EXPECT_TRUE(is_ordinary(value)) << value;
  for (const char* value :
       {"hunter2", "83749201", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY", "/K7MDENGbPxRfiCY+x9",
        "https://hooks.invalid/a/b", "bob:pw@127.0.0.1:9", "/tmp:secret"})
    EXPECT_FALSE(is_ordinary(value)) << value;
}

TEST(ValueKinds, AFamilysPrefixDoesNotVouchForAText) {
  EXPECT_TRUE(matters_to_speed("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"));
  EXPECT_TRUE(matters_to_speed("NCCL_BUFFSIZE", "4194304"));
  EXPECT_FALSE(matters_to_speed("TRITON_LOGIN", "me:hunter2"));
  EXPECT_FALSE(matters_to_speed("NCCL_API_KEY", "1234"));
  EXPECT_FALSE(describes_session("SLURM_JWT"));
}

TEST(Withheld, ANameOnlyEverWithholdsMore) {
  const Withheld withheld(
      origin_with({}, {{"DB_PASS", "root"}, {"MODE", "fast"}, {"X", "coco17"}}));
  EXPECT_EQ(withheld.stored_value("DB_PASS", "root"), reference_to("DB_PASS"));
  EXPECT_EQ(withheld.stored_value("X", "coco17"), reference_to("X"));
  EXPECT_EQ(withheld.stored_value("MODE", "fast"), "fast");
}

TEST(Withheld, SearchedValuesAndCoincidencesStayOpen) {
  const Withheld withheld(origin_with({{"TASK", "finetune"},
                                       {"OPTIM", "adamw_torch"},
                                       {"PRODUCT", "PyTorch"},
                                       {"WORD", "swordfish"}},
                                      {}, {"--login", "swordfish"}),
                          R"({"custom_search_dim": {"optim": ["adamw_torch", "sgd"]}})");
  EXPECT_EQ(with_names(withheld.mask().hide("finetune.py adamw_torch PyTorch swordfish")),
            "finetune.py adamw_torch PyTorch $WORD");
}

TEST(Withheld, FollowsAScriptsVariablesToWhereTheyCameFrom) {
  const Withheld withheld(origin_with(
      {}, {}, {"--a", "from_vault", "--b=spelt_out", "c=also_a_command", "--d", "run_2027_01"},
      "K=$(vault read x)\nA=$K\nB=spelt_out\n"
      "python finetune.py --a \"$A\" --b=$B c=`get it` --d run_$(date +%Y_%m)\n"));
  EXPECT_EQ(with_names(withheld.mask().hide("from_vault spelt_out also_a_command run_2027_01")),
            "$A spelt_out $C run_2027_01");
}

TEST(WithheldRecord, HasDigestsThatAreSaltedAndTellAChange) {
  const JobOrigin origin = origin_with({{"KEY", "first-value"}, {"GONE", "1"}}, {{"X", "coco17"}});
  storage::Run run{.spec_json = "{}"};
  storage::Run other = run;
  record_withheld(Withheld(origin), origin, {}, run);
  record_withheld(Withheld(origin), origin, {}, other);
  EXPECT_NE(run.settings.digests.values.at("KEY").digest,
            other.settings.digests.values.at("KEY").digest);

  const WithheldRecord record(run);
  EXPECT_THAT(record.typed().words, ElementsAre("bash", "go.sh"));
  EXPECT_TRUE(record.changes(Withheld(origin)).empty());
  EXPECT_THAT(record.changes(Withheld(origin_with({{"KEY", "second-value"}}, {{"X", "coco17"}}))),
              ElementsAre("GONE is no longer set", "KEY has another value"));
}

TEST(WithheldRecord, NeedsWhatAnOlderRunLeftOut) {
  const WithheldRecord record({.notes = {{"secrets", "A, B may be secret, so the database ..."}}});
  EXPECT_THAT(record.changes(Withheld(origin_with({{"A", "some-value"}}))),
              ElementsAre("B is no longer set"));
}

TEST(WithheldRecord, AnOlderRunThatStoredTheValueIsTheSameJob) {
  const storage::Facts command{{"command", "train --login first-value"}};
  const storage::Run today{.defining = {{"command", "train --login \"$KEY\""}}};
  const Withheld withheld(origin_with({{"KEY", "first-value"}}));
  EXPECT_EQ(comparable({.defining = command}, today, withheld, command).defining, today.defining);
}

TEST(Withheld, HidesAnInlineDefaultAndTheSignatureOfAUrl) {
  const Withheld withheld(origin_with(
      {}, {},
      {"--x", "m9Zz8Xx7Cc6QQ1w", "--data", "https://s.example/x?split=train&sig=a9Zz8Xx7Cc6QQ2"},
      "python finetune.py --x \"${API_KEY:-m9Zz8Xx7Cc6QQ1w}\" --data 'https://...'"));
  EXPECT_EQ(with_names(withheld.mask().hide("m9Zz8Xx7Cc6QQ1w ?split=train&sig=a9Zz8Xx7Cc6QQ2")),
            "$API_KEY ?split=train&sig=$DATA_SIG");
}

}  // namespace
}  // namespace partune::tuner
