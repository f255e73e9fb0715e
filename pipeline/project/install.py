"""Make .venv, with the pinned libraries and this project. `make setup` calls it.

It runs before anything is installed, and on a Python that may be too old for the rest.
"""

import argparse
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# PyPI has one build of PyTorch for each system. For macOS, no other build exists.
_BUILD_ON_PYPI = {"Linux": "cu130", "Windows": "cpu"}


def build_for_gpu() -> str:
    """Return the build of PyTorch that this machine's NVIDIA card and driver can run.

    That is "cu130", "cu126", or "cpu" if there is no such card.
    """
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        first_card = subprocess.check_output(query, text=True).splitlines()[0]
        driver_text, capability_text = first_card.split(",")
        driver = int(driver_text.split(".")[0])
        capability = float(capability_text)
    except (OSError, subprocess.CalledProcessError, IndexError, ValueError):
        return "cpu"
    # CUDA 13 needs compute capability 7.5 (Turing) and driver 580. CUDA 12.6 needs 5 (Maxwell) and
    # driver 525, and does not run on 10 or more (Blackwell).
    if capability >= 10 or (capability >= 7.5 and driver >= 580):
        return "cu130"
    return "cu126" if capability >= 5 and driver >= 525 else "cpu"


def pip(*arguments: str) -> bool:
    """Run `pip install ARGUMENTS` in .venv, and return whether it succeeded."""
    python = ROOT / ".venv" / ("Scripts" if platform.system() == "Windows" else "bin") / "python"
    return subprocess.call([str(python), "-m", "pip", "install", *arguments], cwd=ROOT) == 0


def install(build: str) -> bool:
    """Create .venv with this `build` of PyTorch, the libraries and the project.

    Return whether that succeeded. If the build cannot be had, the one on PyPI is taken.
    """
    venv.create(ROOT / ".venv", with_pip=True, symlinks=platform.system() != "Windows")
    pins = (ROOT / "requirements.txt").read_text().split()
    torch = next(pin for pin in pins if pin.startswith("torch=="))
    if build != _BUILD_ON_PYPI.get(platform.system(), build):
        print(f"Installing PyTorch's {build} build. `make TORCH=...` picks another.", flush=True)
        index = ("--index-url", f"https://download.pytorch.org/whl/{build}", "--retries", "1")
        # The first try needs no network, and succeeds if that build is installed already.
        sources = ("--no-index", "-qqq"), index
        if not any(pip("--no-deps", *source, f"{torch}+{build}") for source in sources):
            print("That build is out of reach, so the usual one is taken.", flush=True)
    # PyTorch comes first, so that pip refuses a machine without a build before any download.
    project = ("--no-deps", "--no-build-isolation", "--editable", ".")
    return pip("--no-deps", torch) and pip("--requirement", "requirements.txt") and pip(*project)


def main() -> None:
    """Make .venv as the command line asks. If pip fails, delete a new .venv and exit."""
    parser = argparse.ArgumentParser(description="Make .venv, with the pinned libraries.")
    parser.add_argument("--torch", choices=("auto", "cpu", "cuda"), default="auto")
    wanted = parser.parse_args().torch
    is_new = not (ROOT / ".venv").exists()
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        sys.exit("Error: the libraries need Python 3.11 to 3.14, as in `make PYTHON=python3.12`.")
    build = "cpu" if wanted == "cpu" else build_for_gpu()
    if wanted == "cuda" and build == "cpu":
        build = "cu130"
    if not install(build):
        if is_new:
            shutil.rmtree(ROOT / ".venv")
        sys.exit("Error: pip failed, and says why above. docs/reproducing.md lists what is needed.")


if __name__ == "__main__":
    main()
