#!/usr/bin/env bash
set -euo pipefail

# flash-attn builds against the installed torch, so it can't be listed beside it.
if command -v nvcc >/dev/null; then
    python -m pip install --no-build-isolation ninja flash-attn==2.8.3
else
    echo "There is no nvcc here, so flash-attn is left out. Attention will use torch's own kernels." >&2
fi
