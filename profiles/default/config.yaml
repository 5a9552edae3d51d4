# Snakemake loads this file for every run, also beside another profile. Keep resources out of it: they would replace
# those of profiles/slurm.

# Each job has a fingerprint of its code among its params. Snakemake's own `code` trigger goes by file times, and so
# would retrain everything after a reinstall.
rerun-triggers: [mtime, params, input]
rerun-incomplete: true
