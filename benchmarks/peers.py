"""Other tools, each in an environment of its own, since their pins differ from ours."""

import os
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parents[1] / ".peers"
REQUIREMENTS = {
    "cocoa": ["cocoa-tokenizer==26.10.3"],
    "meds-extract": ["meds-extract==0.7.1", "MIMIC-IV-MEDS==0.2.0"],
}


def installed(peer: str) -> Path:
    folder, wanted = HOME / peer, " ".join(REQUIREMENTS[peer])
    stamp = folder / "installed"
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"  Installing {wanted} into {folder}", flush=True)
        call([sys.executable, "-m", "venv", "--clear", folder])
        call([folder / "bin" / "python", "-m", "pip", "install", *REQUIREMENTS[peer]])
        stamp.write_text(wanted)
    return folder


def call(command: list[str | Path], folder: Path | None = None) -> None:
    # A peer may start its other programs by name.
    environment = os.environ | {"PATH": f"{Path(command[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{(ended.stdout + ended.stderr)[-3000:]}")
