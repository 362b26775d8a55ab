#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tuner/text/document.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

// Each change is a key and its new value as JSON, or nothing to remove it.
std::string edited_text(Syntax syntax, const std::string& text,
                        const std::vector<std::pair<std::string, std::string>>& changes) {
  const Document document = parse_document(text, syntax, "file");
  Node root = document.root;
  for (const auto& [key, json] : changes) {
    json.empty() ? erase_key(root, key)
                 : set_key(root, key, parse_document(json, Syntax::kJson, key).root, true);
  }
  return rewritten(document, root);
}

TEST(Rewritten, YamlKeepsItsCommentsOrderAndStyle) {
  EXPECT_EQ(edited_text(Syntax::kYaml,
                        "# é top\nlr: 3e-05  # tuned\ntrain:\n  batch: 2 # small\n  old: 'it''s'\n"
                        "  empty:\n\nlist:\n- a\n- b\nnote: |\n  two\n  lines\nlast: {a: 1}",
                        {{"train.batch", "8"},
                         {"train.old", ""},
                         {"train.empty", "\"no\""},
                         {"train.new.deep", "true"},
                         {"list", "[1]"},
                         {"note", "\"short\""},
                         {"last.b", "2"},
                         {"more", "\"/a/b\""}}),
            "# é top\nlr: 3e-05  # tuned\ntrain:\n  batch: 8 # small\n  empty: \"no\"\n  new:\n"
            "    deep: true\n\nlist: [1]\nnote: short\nlast: {a: 1, b: 2}\nmore: \"/a/b\"\n");
}

TEST(Rewritten, AnAliasOrAMergeKeyChangesOnlyWhereItIsEdited) {
  const std::string text =
      "a: &size 4  # one\nb: *size\nbase: &base\n  x: 1\nc:\n  <<: *base\n  y: 2\n";
  EXPECT_EQ(edited_text(Syntax::kYaml, text, {{"a", "8"}, {"c.x", "3"}}),
            "a: &size 8  # one\nb: 4\nbase: &base\n  x: 1\nc:\n  <<: *base\n  y: 2\n  x: 3\n");
  EXPECT_THAT(edited_text(Syntax::kYaml, text, {{"c.x", ""}}), testing::EndsWith("\nc: {y: 2}\n"));
}

TEST(Rewritten, JsonKeepsItsLayoutAndStaysJson) {
  const std::string text =
      "{\n    \"a\": 1e-4, // why\n    \"b\": {\"c\": 1, \"d\": 2},\n    \"e\": 3\n}\n";
  EXPECT_EQ(
      edited_text(Syntax::kJson, text, {{"b.d", ""}, {"f", "[1]"}}),
      "{\n    \"a\": 1e-4, // why\n    \"b\": {\"c\": 1},\n    \"e\": 3,\n    \"f\": [1]\n}\n");
  EXPECT_EQ(edited_text(Syntax::kJson, text, {{"b.c", ""}, {"e", ""}}),
            "{\n    \"a\": 1e-4, // why\n    \"b\": {\"d\": 2}\n}\n");
}

TEST(Rewritten, TomlKeepsItsSections) {
  EXPECT_EQ(
      edited_text(Syntax::kToml,
                  "# é\n[train]\nname = \"é\" # n\nsteps = 1_000\nopt.lr = 0.1\n\n[a.b]\nc = 1\n\n"
                  "[gone]\nx = [\n  1,\n]\n",
                  {{"train.name", "\"x\""},
                   {"train.batch", "4"},
                   {"train.opt.beta", "0.9"},
                   {"a.d", "true"},
                   {"gone", ""},
                   {"top", "1"}}),
      "top = 1\n# é\n[train]\nname = \"x\" # n\nsteps = 1_000\nbatch = 4\nopt.lr = 0.1\n"
      "opt.beta = 0.9\n\n[a.b]\nc = 1\n\n\n[a]\nd = true\n");
}

TEST(Toml, ReadsWhatALineByLineReaderWouldMiss) {
  const Node root =
      parse_document("s = \"\"\"\nx = 1\n\"\"\"\nn = 0x10\nt = {u = 'a # b'}\n[[r]]\nv = 1\n",
                     Syntax::kToml, "a.toml")
          .root;
  EXPECT_EQ(to_compact_json(root),
            R"({"s": "x = 1\n", "n": 16, "t": {"u": "a # b"}, "r": [{"v": 1}]})");
  EXPECT_THAT([] { parse_document("a = 1\na = 2\n", Syntax::kToml, "a.toml"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("a.toml, line 2")));
}

constexpr std::pair<Syntax, const char*> kSampleFiles[] = {
    {Syntax::kYaml,
     "# keep 1\n---\na: 1  # n\nb:\n    c: \"x\\\"y\"\n    d: >\n      folded\n      text\n    e: "
     "~\n"
     "# keep 2\nf: {g: [1, 2], h: }\ni:\n  - j: 1\n    k: 2\nl: !!str 5\n# keep 3\nz: 0\n"},
    {Syntax::kJson,
     "// keep 1\n{\"a\": 1,\n  // keep 2\n  \"b\": {\n    \"c\": 'x',\n    \"d\": [1, 2],\n  },\n"
     "  f: {\"g\": null, \"h\": {}},\n  /* keep 3 */\n  \"z\": 0\n}"},
    {Syntax::kToml,
     "# keep 1\nz = 0\na = 1 # n\nf = {g = [1, 2], h = 2}\n# keep 2\n[b]\nc = '''\nx'''\n"
     "d = 1979-05-27\n# keep 3\n[[i]]\nj = 1"}};

RC_GTEST_PROP(Rewritten, WhatWasSetIsFoundAndTheRestStays, ()) {
  const auto& [syntax, text] = kSampleFiles[*rc::gen::element(0, 1, 2)];
  const Document document = parse_document(text, syntax, "file");
  RC_ASSERT(rewritten(document, document.root) == text);
  Node root = document.root;
  for (int count = *rc::gen::resize(100, rc::gen::inRange(1, 5)); count > 0; --count) {
    const std::string key = *rc::gen::element("a", "b", "b.c", "b.d", "b.e", "b.n", "f", "f.g",
                                              "f.h", "f.n", "i", "l", "n.m");
    const std::string json =
        *rc::gen::element("", "7", "false", "\"no\"", "\"a: #b\\n\"", "[]", "{\"p\": [1]}");
    const Node* parent = root.find(key.substr(0, 1));
    if (key.size() > 1 && parent != nullptr && !parent->is_object()) continue;
    json.empty() ? erase_key(root, key)
                 : set_key(root, key, parse_document(json, Syntax::kJson, key).root, true);
  }
  const std::string result = rewritten(document, root);
  RC_LOG(result);
  RC_ASSERT(has_same_content(parse_document(result, syntax, "copy").root, root));
  for (const char* comment : {"keep 1", "keep 2", "keep 3"})
    RC_ASSERT(result.find(comment) != std::string::npos);
}

}  // namespace
}  // namespace partune::tuner
