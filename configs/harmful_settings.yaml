# Settings with which a trial would act on the world as the real job does. Each kind has the label
# of the search_stage entry that deals with it in a preset.
#
# A name matches the end of a dotted key, and * stands for any letters. `switches` count only while
# they are true. `names` count with any value, and are switched off by null or by what `off` gives.
# A flag also counts by the abbreviations in abbreviations.yaml.
kinds:
  uploads:
    harm: upload what it has trained
    switches: [push_to*, push_model*, upload, upload_*, "*_upload", "*_to_hub"]
    names: [push_to_hub, hub_model_id, push_to_hub_model_id, export_hub_model_id,
            push_dataset_to_hub, s3_upload, upload_s3_path, model_registry]
    # For a script that uploads whatever its settings say. A trial that then lacks a file from the hub
    # is run again without the first.
    variables:
      HF_HUB_OFFLINE: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
  loading:
    harm: resume from a checkpoint
    switches: [auto_resume*, autoresume, resume_training, resume_if_exists]
    names: [resu, resum, resume, resume_from, resume_from_checkpoint, resume_checkpoint,
            resume_checkpoint_path, resume_from_path, resume_path, resume_ckpt]
  trackers:
    harm: report to a tracker
    switches: [wandb, with_tracking, use_wandb, enable_wandb, wandb_log, use_swanlab, use_mlflow,
               use_comet, use_trackio, use_neptune, use_clearml, use_tensorboard, enable_tensorboard,
               wandb.enable*, comet.enable*, mlflow.enable*, tensorboard.enable*, csv_monitor.enabled]
    names: [report_to, log_with, mlflow_tracking_uri, mlflow_experiment, mlflow_experiment_name,
            comet_project, comet_project_name, trackio_project_name, trackio_space_id]
    off: {report_to: none}  # left out, it means every installed tracker to transformers 4
    # For a script that starts a tracker whatever its settings say.
    variables:
      WANDB_MODE: disabled
      SWANLAB_MODE: disabled
      NEPTUNE_MODE: debug
      COMET_START_ONLINE: "0"
      CLEARML_OFFLINE_MODE: "1"
      MLFLOW_TRACKING_URI: "{trial_dir}/mlruns"
