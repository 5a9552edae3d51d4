#!/usr/bin/env bash
set -euo pipefail

# flash-attn builds against the installed torch, so it can't be listed beside it.
# Without ninja, the build takes hours.
if ! command -v nvcc >/dev/null; then
    echo "There is no nvcc here, so flash-attn is left out. Attention will use torch's own kernels." >&2
elif ! { python -m pip install ninja && python -m pip install --no-build-isolation flash-attn==2.8.3; }; then
    echo "flash-attn did not build, so it is left out. Attention will use torch's own kernels." \
        "The build needs an nvcc of the same major version as torch's CUDA." >&2
fi
