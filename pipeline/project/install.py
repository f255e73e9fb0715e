"""Make .venv, with the pinned libraries and this project. `make setup` calls it.

It runs before anything is installed, and on a Python that may be too old for the rest.
"""

from __future__ import annotations

import argparse
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_PROCESSORS = {"Linux": ("x86_64", "aarch64"), "Darwin": ("arm64",), "Windows": ("AMD64",)}
_OLDEST_MACOS = 14
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# Stages run `python`, so that must be this environment's even if it is not activated.
_FIRST_ON_PATH = (
    "import os, sys; os.environ['PATH'] = "
    "os.pathsep.join([os.path.dirname(sys.executable), os.environ.get('PATH', os.defpath)])\n"
)


def obstacle(python: str, system: str, processor: str, macos: str) -> str | None:
    """Why the pinned PyTorch has no wheel for this machine."""
    if python not in _PYTHONS:
        return (
            f"This is Python {python}, and the pinned libraries need {_PYTHONS[0]} to "
            f"{_PYTHONS[-1]}. Name another, as in `make PYTHON=python3.12`."
        )
    if processor not in _PROCESSORS.get(system, ()):
        kind = "an Intel Mac, or an Intel Python" if system == "Darwin" else f"{system} {processor}"
        return f"PyTorch has no build for {kind}."
    if system == "Darwin" and int(macos.split(".")[0]) < _OLDEST_MACOS:
        return f"This is macOS {macos}, and PyTorch needs {_OLDEST_MACOS} or later."
    return None


def install_cpu_torch(pip: Callable[..., bool]) -> None:
    """On Linux the usual build brings 2.2 GB of CUDA libraries. Elsewhere it has none."""
    pins = (ROOT / "requirements.txt").read_text().split()
    wanted = next(pin for pin in pins if pin.startswith("torch==")) + "+cpu"
    print(
        "Installing PyTorch's CPU build. For CUDA, delete .venv and `make TORCH=cuda`.", flush=True
    )
    at_hand = ("--no-index", "--quiet", "--quiet", "--quiet")
    for place in at_hand, ("--index-url", _CPU_INDEX, "--retries", "1", "--timeout", "15"):
        if pip("--no-deps", *place, wanted):
            return
    print("That build is out of reach, so the usual one is taken, with CUDA.", flush=True)


def install(folder: Path, torch: str) -> bool:
    places = {"base": str(folder), "platbase": str(folder)}
    scripts, site = (Path(sysconfig.get_path(n, "venv", places)) for n in ("scripts", "purelib"))
    if not shutil.which("python", path=str(scripts)):
        venv.create(folder, with_pip=True, symlinks=platform.system() != "Windows")

    def pip(*arguments: str) -> bool:
        command = [str(scripts / "python"), "-m", "pip", "install", *arguments]
        return subprocess.run(command, cwd=ROOT).returncode == 0

    has_gpu = torch == "cuda" or (torch == "auto" and shutil.which("nvidia-smi"))
    if platform.system() == "Linux" and not has_gpu:
        install_cpu_torch(pip)
    (site / "entitylm-path.pth").write_text(_FIRST_ON_PATH)
    return pip("--requirement", "requirements.txt") and pip(
        "--no-deps", "--no-build-isolation", "--editable", "."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Make .venv, with the pinned libraries.")
    parser.add_argument("--torch", choices=("auto", "cpu", "cuda"), default="auto")
    torch, folder = parser.parse_args().torch, ROOT / ".venv"
    python = ".".join(platform.python_version_tuple()[:2])
    if cause := obstacle(python, platform.system(), platform.machine(), platform.mac_ver()[0]):
        sys.exit(f"Error: {cause} Nothing was downloaded.")
    is_new, succeeded = not folder.exists(), False
    try:
        succeeded = install(folder, torch)
    finally:
        if is_new and not succeeded:
            shutil.rmtree(folder, ignore_errors=True)
    if not succeeded:
        sys.exit("Error: pip failed, and says why above. The same command tries again.")


if __name__ == "__main__":
    main()
