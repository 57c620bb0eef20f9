# `snakemake --profile slurm` reads this file. Your cluster's names go in the marked lines.
executor: slurm
jobs: 50
local-cores: 2
retries: 2
keep-going: true
rerun-incomplete: true
show-failed-logs: true
latency-wait: 30
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5

default-resources:
  mem_mb: 4000
  runtime: 30
  # slurm_account: my_project   # only if your cluster needs one
  # slurm_partition: cpu        # where images are read

# set-resources:
#   train: &gpu_job
#     slurm_partition: gpu      # where the GPUs are
#     gpu_model: a100           # only to ask for one type
#   predict: *gpu_job
#   doctor: *gpu_job
#   finder: *gpu_job            # these three only run with `crop: found`
#   find: *gpu_job
#   predict_drawn: *gpu_job
