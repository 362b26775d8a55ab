"""How a candidate reaches the script. D numbers are those of docs/from-paddle.md."""

import json
import os

import pytest
import yaml

from tuner_files import sweep

MP_IN_FILE = {"mp_degree": "auto", "run_cmd": {"mp_degree": ["args.json", "tp"]}}


def test_paddles_four_forms_and_derived_names(partune):
    partune.write("a.json", {"recompute": True})
    partune.write("a.yaml", "Distributed:\n  pp_degree: 1\n")
    run, = sweep(
        partune, "a.json", "-c", "a.yaml", "--mine", "", workers=8, mp_degree=2, pp_degree=2,
        sharding_degree=2, micro_batch_size=4, use_recompute=False, refined_recompute=["attn"],
        custom_search_dim={"fuse": [True]}, model={"global_batch_size": 32}, run_cmd={
            "fuse": ["--fuse", "", "extra"],
            "search_stage": {"a": ["--max_steps", 5], "b": ["a.json", "limits", {"steps": [5]}]},
            "sequence_parallel": ["a.json", "sp"],
            "gradient_accumulation_steps": ["--acc", ""],
            "local_batch_size": ["-o", "Global.local_batch_size"],
            "use_recompute": ["a.json", "recompute"],
            "sharding_stage": ["--sharding", "stage"],
            "sharding_degree": ["a.json", "shards", "x"],
            "refined_recompute": ["a.json", "rr"],
            "pp_degree": ["a.yaml", "Distributed.pp_degree"],
            "mp_degree": ["--tensor_parallel_degree", ""],
        }).runs
    assert run.argv[3:] == [
        "--mine", "", "--tensor_parallel_degree", "2", "--sharding", "stage1",
        "-o", "Global.local_batch_size=16", "--acc", "4", "--fuse", "True", "extra",
        "--max_steps", "5"]
    assert run.file("a.json") == {"recompute": False, "shards": "x2", "sp": 1, "rr": {"attn": 0},
                                  "limits": {"steps": [5]}}
    assert run.file("a.yaml") == {"Distributed": {"pp_degree": 2}}


def test_each_stage_gets_only_its_own_settings(partune):
    partune.write("args.json", {"steps": 1000})
    trial, final = sweep(partune, "args.json", run_best=True, run_cmd={
        "search_stage": {"steps": ["args.json", "steps", 5]},
        "run_best_stage": {"save": ["--save", "yes"]}}).runs
    assert (trial.file("args.json"), trial.value("--save")) == ({"steps": 5}, None)
    assert (final.file("args.json"), final.value("--save")) == ({"steps": 1000}, "yes")


JSON_VALUES = ('{"z": 3e-05, "id": "007", "big": 123456789012345678901234567890, "one": 1.0, '
               '"text": "é\\n\\"\\ud83d\\ude00", "no": null, "deep": [{"a": []}, {}], "tp": 9}')
YAML_VALUES = """\
z: 3e-05
rate: 3.0e-05
id: "007"
octal: 007
word: 'yes'
flag: yes
when: 2024-01-02
1: key
"2": key
big: 123456789012345678901234567890
base: &base {a: 1, b: [1, {c: null}], "on": []}
derived:
  <<: *base
  a: 2
block: |
  two
  lines
tagged: !!str 5
tp: 9
"""


def test_d9_copies_keep_every_other_value_and_the_originals_are_untouched(partune):
    originals = {partune.write("a.json", JSON_VALUES.encode("utf-8-sig")): None,
                 partune.write("a.yml", YAML_VALUES): None}
    before = [(path.read_bytes(), path.stat().st_mtime_ns) for path in originals]
    run, = sweep(partune, "a.json", "a.yml", run_cmd={"mp_degree": ["a.json", "tp"],
                                                      "pp_degree": ["a.yml", "tp"]}).runs
    assert list(run.file("a.json").items()) == list({**json.loads(JSON_VALUES), "tp": 1}.items())
    assert '"z": 3e-05' in run.texts["a.json"] and '"one": 1.0' in run.texts["a.json"]
    assert list(run.file("a.yml").items()) == list({**yaml.safe_load(YAML_VALUES), "tp": 1}.items())
    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in originals] == before


def test_d10_paths_with_dashes_are_files_and_an_empty_parent_stays_the_parent(partune):
    partune.write("llama--opt.json", {"Model": {}})
    run, = sweep(partune, "llama--opt.json",
                 run_cmd={"mp_degree": ["llama--opt.json", "Model.tp"]}).runs
    assert run.file("llama--opt.json") == {"Model": {"tp": 1}}


def test_d10_a_yml_file_is_edited_though_its_name_holds_an_option(partune):
    partune.write("llama-opt.yml", "tp: 8\n")
    run, = sweep(partune, "llama-opt.yml", run_cmd={"mp_degree": ["llama-opt.yml", "tp"]}).runs
    assert (run.file("llama-opt.yml"), len(run.argv)) == ({"tp": 1}, 1)


def test_d11_every_overlap_pair_applies_and_none_lingers(partune):
    partune.write("args.json", {})
    runs = sweep(partune, "args.json", workers=4, mp_degree=[1, 2], sharding_degree=[2], run_cmd={
        "mp_degree": ["--mp", ""]}, search_algo={"name": "grid", "sharding_overlap": {
            "sharding_mp": ["args.json", "a", "on", "b", 1],
            "no_overlap": ["--overlap", "off", "--bucket", 0]}}).runs
    assert [(run.file("args.json"), run.argv[3:]) for run in runs] == \
        [({"a": "on", "b": 1}, []), ({}, ["--overlap", "off", "--bucket", "0"])]


@pytest.mark.parametrize("spelling", ["./args.json", "--config=args.json", "link.json",
                                      "{folder}/args.json", "sub/../args.json"])
def test_the_file_is_swapped_however_it_is_spelt(partune, spelling):
    partune.write("sub/keep", "")
    os.symlink(partune.write("args.json", {}), partune.folder / "link.json")
    runs = sweep(partune, spelling.format(folder=partune.folder), **MP_IN_FILE).runs
    assert [json.loads(*run.texts.values()) for run in runs] == [{"tp": 2}, {"tp": 1}]


def test_includes_resolve_from_a_copy_and_their_output_is_redirected(partune):
    partune.write("configs/common/plain.yaml", "seed: 1\n")
    partune.write("configs/common/base.yaml",
                  "_base_: plain.yaml\nEngine: {save_load: {output_dir: out}}\nModel: {tp: 1}\n")
    partune.write("configs/job.yaml", "_base_: ./common/base.yaml\n")
    run, = sweep(partune, "-c", "configs/job.yaml", mp_degree=2,
                 run_cmd={"mp_degree": ["configs/job.yaml", "Model.tp"]}).runs
    assert run.file("job.yaml")["Model"] == {"tp": 2}
    assert run.file("base.yaml")["Engine"]["save_load"]["output_dir"].startswith("out/Job1_")
    assert run.file("plain.yaml") == {"seed": 1}


def test_paths_resolve_from_the_tuner_files_folder(partune):
    sweep(partune)
    partune.write("my jobs/参数.json", {})
    keys = json.loads((partune.folder / "tuner.json").read_text())
    partune.write("my jobs/t.json", {**keys, "run_cmd": {"mp_degree": ["参数.json", "tp"]}})
    partune.run("launch", "--nproc_per_node", 1, "--auto_tuner_json", "my jobs/t.json", "train.py",
                "my jobs/参数.json")
    copy, = partune.folder.glob("my jobs/Job1_*/参数.json")
    assert json.loads(copy.read_text()) == {"tp": 1}


@pytest.mark.parametrize("args", [["--output_dir", "out"], ["--output-dir=out/"],
                                  ["-o", "Engine.output_dir=out"]])
def test_trials_get_their_own_output_directory_and_the_final_run_keeps_it(partune, args):
    trial, final = sweep(partune, *args, run_best=True).runs
    own = f"out/{trial.env['PARTUNE_TRIAL']}/node_0"
    assert trial.argv[-1].split("=")[-1] == own == trial.env["PARTUNE_OUTPUT_DIR"]
    assert final.argv == args


def test_the_output_options_can_be_renamed_or_turned_off(partune):
    partune.write("args.json", {"output_dir": "a", "paths": {"save": "b"}})
    renamed, = sweep(partune, "args.json", output_dir_options=["save"]).runs
    assert renamed.file("args.json") == \
        {"output_dir": "a", "paths": {"save": f"b/{renamed.env['PARTUNE_TRIAL']}/node_0"}}
    off, = sweep(partune, "args.json", "--output_dir", "c", output_dir_options=False).runs
    assert off.argv == ["args.json", "--output_dir", "c"]


def test_data_files_are_left_alone_and_unreadable_settings_earn_a_warning(partune):
    partune.write("vocab.json", {"save": 7})
    partune.write("rows.json", '{"text": "a"}\n{"text": "b"}\n')
    partune.write("job.yaml", "save: a\n---\nb: 1\n")
    args = ["--vocab", "vocab.json", "--data", "rows.json", "--config", "job.yaml"]
    result = sweep(partune, *args, output_dir_options=["save"])
    assert result.runs[0].argv == args
    warning, = [line for line in result.stderr.splitlines() if "warning" in line]
    assert "job.yaml, line 2" in warning and "as it is" in warning


def test_the_object_forms(partune):
    runs = sweep(
        partune, "--tensor-parallel=8", "--fast", "data.txt", "--tags", "a", "b", "--load", "old",
        mp_degree="auto", run_cmd={
            "mp_degree": [{"flag": "--tensor_parallel"}, {"env": "TP", "prefix": "x"},
                          {"append": "model.kind=", "map": {"1": "whole", "2": "split"}}],
            "fast": {"switch": "--fast", "expr": "mp > 1"},
            "replicas": {"flag": "--replicas", "expr": "num_gpus // mp", "when": "dp > 1"},
            "search_stage": {"tags": {"flag": "--tags", "value": ["c"]},
                             "load": {"flag": "--load", "value": None},
                             "absent": {"flag": "--never", "value": 1, "if_given": "nothing"}},
        }).runs
    assert [run.argv for run in runs] == [
        ["--tensor-parallel=2", "--fast", "data.txt", "--tags", "c", "model.kind=split"],
        ["--tensor-parallel=1", "data.txt", "--tags", "c", "--replicas", "2", "model.kind=whole"]]
    assert [run.env["TP"] for run in runs] == ["x2", "x1"]


@pytest.mark.parametrize("entry, words", [
    (["missing.json", "tp"], "cannot read missing.json"),
    (["args.json", "Modle.tp"], 'there is no "Modle"; did you mean Model?'),
    (["args.json", "steps.tp"], '"steps" does not hold keys'),
    (["broken.json", "tp"], "broken.json, line 2"),
    ({"flag": "--tp", "map": {"2": "two"}}, "cannot pass 1"),
])
def test_an_edit_that_cannot_be_made_is_refused_before_any_trial(partune, entry, words):
    partune.write("args.json", {"Model": {}, "steps": 5})
    partune.write("broken.json", '{"a": 1\n"b": 2}')
    result = sweep(partune, "args.json", expect=2, mp_degree="auto", run_cmd={"mp_degree": entry})
    assert "run_cmd.mp_degree" in result.stderr and words in result.stderr
    assert result.runs == []


def test_d17_a_dimension_or_file_that_does_not_reach_the_script_warns(partune):
    partune.write("other.json", {})
    result = sweep(partune, mp_degree="auto", use_recompute="auto", run_cmd={
        "mp_degree": ["--mp", ""], "use_recompute": ["other.json", "recompute"]})
    assert "other.json, which the command line never names" in result.stderr
    assert "use_recompute is searched but never reaches the script" in result.stderr
    assert "dp_degree" not in result.stderr
    assert len(result.runs) == 2


def test_a_search_that_cannot_reach_the_script_is_refused_until_it_may_edit_in_place(partune):
    original = partune.write("args.json", "{}")
    assert '"edit_in_place": true' in sweep(partune, expect=2, **MP_IN_FILE).stderr
    runs = sweep(partune, env={"ALSO_READ": "args.json"}, edit_in_place=True, **MP_IN_FILE).runs
    assert [run.file("args.json") for run in runs] == [{"tp": 2}, {"tp": 1}]
    assert original.read_text() == "{}"


def test_a_wrapper_script_is_reached_through_the_variables_that_it_mentions(partune):
    partune.write("run.sh", 'exec python3 train.py --mp "$PARTUNE_MP_DEGREE"\n')
    result = sweep(partune, script="run.sh", mp_degree="auto", use_recompute="auto")
    assert [run.value("--mp") for run in result.runs] == ["2", "1"]
    assert "use_recompute is searched but never" in result.stderr


def test_reads_variables_vouches_for_a_script(partune):
    runs = sweep(partune, custom_search_dim={"attn-impl": ["a/b", "c"]},
                 reads_variables=["attn-impl"]).runs
    assert [run.env["PARTUNE_ATTN_IMPL"] for run in runs] == ["a/b", "c"]
    assert runs[0].env["PARTUNE_GRADIENT_ACCUMULATION_STEPS"] == "8"
    assert runs[0].env["PARTUNE_TRIAL"] == "Job1_GBS16_DP2_MP1_PP1_VPP1_Sharding1_Stage1_MBS1_" \
        "Recompute_None_Granularity_None_AccStep8_Attn-impla-b"
