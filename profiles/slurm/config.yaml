# snakemake --profile profiles/slurm all --config data=DIR size=paper

# ---- Your cluster. An empty name means Slurm's default. ----
default-resources:
  slurm_account: ""
  slurm_partition: ""
set-resources:
  train: &on_gpu
    slurm_partition: ""  # The partition with the GPUs.
  search_trial: *on_gpu
  choose_rate: *on_gpu
  gpu_check: *on_gpu
  hidden_states: *on_gpu
  untrained_states: *on_gpu
  own_untrained_states: *on_gpu
  pooled_states: *on_gpu
  finetune_search: *on_gpu
  finetune: *on_gpu
  zero_shot: *on_gpu
  transfer_states: *on_gpu
  note_states: *on_gpu
  notes_train: *on_gpu
  notes_trial: *on_gpu
  notes_search: *on_gpu
# The most that one job may ask for, in minutes and megabytes. A retry asks for more, up to these.
resources:
  runtime: 2880
  mem_mb: 128000
# ---- The rest suits most clusters. ----

executor: slurm
jobs: 64
local-cores: 2
keep-going: true
# A training that reaches its time limit goes on from where it stopped, and each such stop uses a retry.
retries: 3
latency-wait: 60
# Not every cluster has the accounting that sacct needs.
slurm-status-command: squeue
slurm-requeue: true
