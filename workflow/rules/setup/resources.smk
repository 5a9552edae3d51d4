# What each kind of job asks for: memory, time, threads, GPUs and a conda environment.

import math


# Snakemake would take the profile's limit on time for one budget that all running jobs share.
resource_scopes:
    runtime="local",


def growing(first):
    """A request that grows with each retry, since the job may have run out of memory or time."""
    return lambda wildcards, attempt: first * attempt


def needs_gpu(wildcards=None):
    """Whether a GPU job must fail without a GPU: on a cluster, or if the user asked for GPUs."""
    on_cluster = workflow.non_local_exec or workflow.remote_exec or "SLURM_GPUS_ON_NODE" in os.environ
    expected = on_cluster or settings.gpus > 1 or workflow.global_resources.get("gpu").value
    return int(bool(expected and settings.gpus and not settings.allow_cpu))


def is_gpu_rule(candidate):
    """Whether the rule runs a model, and so takes its resources from ON_GPU or TRAINING."""
    return "gpu_required" in candidate.resources.keys()


def set_conda_environments():
    """Every script runs in envs/cpu.yaml, except that of a GPU rule in a run that needs GPUs."""
    cpu, gpu = (str(WORKFLOW / "envs" / name) for name in ("cpu.yaml", "gpu.yaml"))
    for each in workflow.rules:
        if each.script:
            # A function, because the executor is not yet known while the rules are read.
            each.conda_env = (lambda wildcards: gpu if needs_gpu() else cpu) if is_gpu_rule(each) else cpu


def place_gpu_rules():
    """Give all GPU rules what the profile sets for both training and extraction, such as a partition."""
    given = workflow.resource_settings._parsed_overwrite_resources
    training, extraction = (dict(given.get(name, {}).items()) for name in ("train", "hidden_states"))
    shared = {key: value for key, value in training.items() if key in extraction and value.raw == extraction[key].raw}
    for each in filter(is_gpu_rule, workflow.rules):
        for key in shared.keys() - given.get(each.name, {}).keys():
            each.resources[key] = shared[key]


def minutes_for(shards, minutes_per_shard):
    """The time for this many shards, with ten minutes to start up on a slow file system."""
    return 10 + math.ceil(shards * minutes_per_shard)


def scaled(shards, minutes_per_shard):
    """Resources whose time grows with the data. A short request lets Slurm fit the job into a gap."""
    return {**STAGE, "runtime": growing(min(size.resources.minutes, minutes_for(shards, minutes_per_shard)))}


# For a job that reads only small tables, and for one that gets all that the size allows.
TRIVIAL = {"mem_mb": 2000, "runtime": 10}
STAGE = {"mem_mb": growing(size.resources.mem_mb), "runtime": growing(size.resources.minutes)}

# The amount of data, in shards of the default size. A transfer's rules take their requests from the first dataset's.
DEFAULT_SHARDS = plan.source.shard_count()
DEFAULT_TRANSFER_SHARDS = this_run.transfer.source.shard_count() if this_run.transfer else 0
DATA_SHARDS = max(DEFAULT_SHARDS, len(plan.shards), DEFAULT_TRANSFER_SHARDS)
# Minutes for each such shard: eight times what the slowest rule of its kind takes in docs/benchmarks.md.
SCAN_MINUTES, QUICK_MINUTES = 0.5, 0.1
# For a job that reads all events or samples, and for a lighter one.
SCAN, QUICK = scaled(DATA_SHARDS, SCAN_MINUTES), scaled(DATA_SHARDS, QUICK_MINUTES)

# Only a shard of the default size or less is known to fit.
SHARD_MB = 4000 if len(plan.shards) >= DEFAULT_SHARDS else size.resources.mem_mb
PER_SHARD = {**scaled(DEFAULT_SHARDS / len(plan.shards), SCAN_MINUTES), "mem_mb": growing(SHARD_MB)}
# A job of all shards has a thread for each shard that fits its memory.
AVAILABLE_MB = min(size.resources.mem_mb, workflow.global_resources.get("mem_mb").value or math.inf)
SHARD_THREADS = max(1, min(8, len(plan.shards), AVAILABLE_MB // SHARD_MB))
ALL_SHARDS = {
    "mem_mb": lambda wildcards, threads, attempt: SHARD_MB * threads * attempt,
    "runtime": lambda wildcards, threads, attempt: minutes_for(DATA_SHARDS / threads, SCAN_MINUTES) * attempt,
}

# With no task per GPU, Slurm starts the job once, and on one node. It starts its ranks itself.
ON_GPU = {**STAGE, "gpu": min(1, settings.gpus), "gpu_required": needs_gpu, "nodes": 1, "tasks_per_gpu": 0}
TRAINING = {
    **ON_GPU,
    "gpu": settings.gpus,
    "mem_mb": growing(size.resources.mem_mb * max(1, settings.gpus)),
    "runtime": growing(size.resources.training_minutes),
}
EXTENDED_SEARCH = {
    **TRAINING,
    "runtime": growing(size.resources.training_minutes * max(1, settings.protocol.search_extensions)),
}
TRAINING_THREADS = size.resources.threads * max(1, settings.gpus)
