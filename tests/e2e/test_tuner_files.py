"""Tuner files as people write them: each reads like the clean one, or the message says why not."""

import json

import jsonschema
import pytest
import yaml

from support import ROOT
from tuner_files import run_plan, tuner_file

KEYS = tuner_file(mp_degree=[1, 2], use_recompute=True, task_limit=10)
CLEAN = json.dumps(KEYS, indent=2)
MERGING = """
_shape: &shape {hidden_size: 64, num_attention_heads: 8, num_layers: 3}
model_cfg:
  <<: *shape
  num_layers: 8
  global_batch_size: 16
dp_degree: auto
mp_degree: [1, 2]
use_recompute: yes
metric_cfg: {name: ips, OptimizationDirection: maximise}
"""
SPELLINGS = {
    "bom.json": CLEAN.encode("utf-8-sig"),
    "crlf.json": CLEAN.replace("\n", "\r\n"),
    "comments.json": "/* a\nb */" + CLEAN.replace(",\n", ", // why\n", 1) + "\n# end",
    "commas.json": CLEAN.replace("\n}", ",\n}").replace("2\n", "2,\n"),
    "quoted.json": CLEAN.replace("16", '"16"').replace("true", '"True"'),
    "python.json": repr(KEYS),
    "plain.yaml": yaml.safe_dump(KEYS),
    "merging.yml": MERGING,
    "配置 v1.2/tuner file.JSON": CLEAN,
    "no_extension": CLEAN,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_reads_like_the_clean_file(partune, name):
    clean = partune.run("plan", partune.write("clean.json", CLEAN), "--json")
    spelt = partune.run("plan", partune.write(name, SPELLINGS[name]), "--json")
    assert len(json.loads(clean.stdout)["candidates"]) == 2
    assert (spelt.stdout, spelt.stderr) == (clean.stdout, "")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BROKEN = [
    ("t.json", "", "empty"),
    ("t.json", '{\n"a": 1\n"b": 2}', "line 3: expected a comma"),
    ("t.json", '{\n"a": [1,\n2', 'the "]" that would close line 2'),
    ("t.json", '{\n"a": auto}', "line 2: expected a value (text needs quotes)"),
    ("t.json", '{\n“a”: 1}', "line 2: “ is a typographic mark"),
    ("t.json", r'{"a": "C:\data"}', r"write \\ for a backslash"),
    ("t.json", '{\n"a": "caf\xe9"}'.encode("latin-1"), "line 2: the text is not UTF-8"),
    ("t.json", CLEAN.encode("utf-16"), "but UTF-16 or binary; save it as UTF-8"),
    ("t.json", r'{"a": "\ud83d"}', "half of a surrogate pair"),
    ("t.json", "[1]", "must be an object"),
    ("t.json", b"PK\x03\x04\x00", "is a workbook"),
    ("t.yaml", "a: [1\nb: 2", "not valid YAML"),
    ("t.yaml", "a: 1\n---\na: 2", "line 2: a second YAML document"),
    ("t.json", "[" * 100_000, "limit of 64 levels"),
    ("t.yaml", "- " * 5000, "limit of 64 levels"),
    ("t.yaml", BOMB, "with any aliases expanded"),
    ("t.yaml", "a: &a [*a]", "inside its own anchor"),
    ("t.json", " " * (5 << 20), "limit of 4 MiB"),
]


@pytest.mark.parametrize("name, content, words", BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_file_names_the_line_and_cause(partune, name, content, words):
    partune.write(name, content)
    error = partune.run("plan", name, expect=2).stderr
    assert name in error and words in error


@pytest.mark.parametrize("keys, words", [
    ({"mp_degree": "two"}, 'mp_degree must be "auto", a whole number, a list'),
    ({"mp_degree": [2, 1.5]}, "mp_degree[1] must be a whole number, 1 or more, not 1.5"),
    ({"mp_degree": []}, "is an empty list"),
    ({"mp_degree": {"min": 4, "max": 2}}, "mp_degree.max must be a whole number, 4 or more"),
    ({"sharding_stage": [0, 1]}, "a sharding_degree of 1 means no sharding"),
    ({"recompute_granularity": "selective"}, '"core_attn", not "selective"'),
    ({"model_cfg": {"num_layer": 4}}, 'num_layers is missing (is "num_layer" a misspelling?)'),
    ({"metric_cfg": {"name": "ips", "OptimizationDirection": "max"}}, '"Minimize", not "max"'),
    ({"metric_cfg": {"name": "a", "OptimizationDirection": "MINIMISE", "regex": "("}}, "regex"),
    ({"search_algo": {"name": "gird"}}, "did you mean grid?"),
    ({"search_algo": "customize"}, "needs configs_csv"),
    ({"search_algo": {"tolerance": 2}}, 'such as 0.02 or "2%"'),
    ({"search_algo": {"sharding_overlap": {"sharding": []}}}, "is not a case"),
    ({"buffer": 100}, "buffer needs max_mem_usage"),
    ({"task_limit": 0}, "task_limit must be a whole number, 1 or more"),
    ({"cluster": {"gpu_memory": 81920}}, "must be in GiB"),
    ({"constraints": ["mp_degre < 4"]}, "did you mean mp_degree?"),
    ({"custom_search_dim": {"mp_degree": [1]}}, "already a dimension"),
    ({"run_cmd": {"mp_degree": ["a.json"]}}, "must be [file, key]"),
    ({"run_cmd": {"mp_degree": {"flag": "--a", "env": "A"}}}, "needs exactly one of"),
    ({"framework": "megatron-lm"}, "did you mean megatron?"),
])
def test_a_bad_value_is_named_with_its_remedy(partune, keys, words):
    error = run_plan(partune, expect=2, **keys).stderr
    assert "tuner.json" in error and words in error


def test_d17_unknown_keys_warn_with_the_nearest_known_one(partune):
    result = run_plan(partune, task_limt=3, num_layers=4, model={"vocab": 1, "hiden_size": 8},
                      run_cmd={"micro_batch": ["--mbs", ""]}, _comment="fine")
    for words in ["line 15: task_limt is an unknown key", "did you mean task_limit?",
                  "it belongs in model_cfg", "model_cfg.vocab is", "did you mean hidden_size?",
                  "did you mean micro_batch_size?"]:
        assert words in result.stderr
    assert "_comment" not in result.stderr


def test_a_duplicate_key_is_named_and_the_last_counts(partune):
    partune.write("t.json", CLEAN.replace('"task_limit": 10', '"mp_degree": 4'))
    result = partune.run("plan", "t.json", "--json")
    assert 'duplicate key "mp_degree"' in result.stderr
    assert [each["config"]["mp_degree"] for each in json.loads(result.stdout)["candidates"]] == [4]


def test_the_files_text_cannot_steer_the_terminal(partune):
    result = run_plan(partune, custom_search_dim={"a": ["\x1b[2J"]}, **{"b\x1b[2J": 1})
    assert "[2J" in result.stdout and "\x1b" not in result.stdout + result.stderr


@pytest.fixture
def schema(partune):
    printed = partune.json("init", "--schema")
    jsonschema.Draft202012Validator.check_schema(printed)
    return jsonschema.Draft202012Validator(printed)


def test_the_schema_accepts_our_own_files(schema):
    paths = [*ROOT.glob("configs/presets/*.yaml"), *ROOT.glob("configs/examples/*/tuner.json"),
             ROOT / "tests/data/every_section.yaml"]
    assert len(paths) >= 8
    for path in paths:
        schema.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("keys", [{"mp_degre": 2}, {"mp_degree": 0}, {"search_algo": "gird"},
                                  {"run_cmd": {"mp_degree": {"falg": "--mp"}}}])
def test_the_schema_rejects_mistakes(schema, keys):
    assert schema.is_valid(KEYS) and not schema.is_valid({**KEYS, **keys})


def test_the_schema_accepts_published_files_but_for_their_misspelling(schema, shared):
    files = [json.loads(path.read_text())
             for path in (shared / "corpus" / "paddle-configs").rglob("*.json")]
    tuner_files = [keys for keys in files if "run_cmd" in keys]
    assert tuner_files
    for keys in tuner_files:
        keys.pop("use_sequence_paralel", None)
        schema.validate(keys)


def test_the_reference_describes_every_key(schema):
    def names(node):
        if isinstance(node, dict):
            yield from node.get("properties", {})
            for child in node.values():
                yield from names(child)

    reference = (ROOT / "docs" / "tuner-file.md").read_text() + \
        (ROOT / "docs" / "run-cmd.md").read_text() + (ROOT / "docs" / "presets.md").read_text()
    assert [name for name in names(schema.schema) if f"{name}`" not in reference] == []
