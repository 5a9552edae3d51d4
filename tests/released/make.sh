#!/bin/sh
# How ef16719.tar.xz was made. It holds what commit ef16719 wrote for 40 simulated patients and the two arms of
# config.yaml: results/ without its logs, and an export of each arm. Never make it again with newer code.
#
#   sh tests/released/make.sh CHECKOUT_OF_EF16719 EMPTY_FOLDER
set -eu
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$1/src" CUDA_VISIBLE_DEVICES=

python -m snakemake results/arms/discrete_none/seed-42/weights.parquet results/arms/soft_rope/seed-42/weights.parquet \
    --snakefile "$1/Snakefile" --directory "$2" --cores 1 --configfile "$here/config.yaml"
for arm in discrete_none soft_rope; do
    python -c "from repbench.cli import main; main()" export "$arm" --directory "$2"
done
tar --create --xz --format posix --pax-option delete=atime,delete=ctime --owner 0 --group 0 --numeric-owner \
    --exclude logs --file "$here/ef16719.tar.xz" --directory "$2" results exports
