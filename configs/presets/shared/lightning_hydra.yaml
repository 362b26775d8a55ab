description: Lightning under Hydra, whose files the command does not name.

run_cmd:
  gradient_accumulation_steps:
    {override: ++trainer.accumulate_grad_batches}
  # Without pluses, Hydra refuses a key that the files lack.
  usual_batch_key: {override: data.batch_size, expr: mbs, when: "not ${option:batch_size|model.batch_size}"}
  search_stage:
    output: {override: hydra.run.dir, value: "{trial_dir}"}
    loading: {override: ckpt_path, value: null}
