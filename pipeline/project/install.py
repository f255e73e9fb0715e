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
_ON_PYPI = {"Linux": "cu130", "Windows": "cpu"}  # macOS has one build only


def build_for_gpu() -> str:
    """The build of the pinned PyTorch that this machine's NVIDIA card and driver can run."""
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        driver, card = subprocess.check_output(query, text=True).splitlines()[0].split(",")
        release, capability = int(driver.split(".")[0]), float(card)
    except (OSError, subprocess.CalledProcessError, IndexError, ValueError):
        return "cpu"
    # CUDA 13 needs Turing and driver 580. CUDA 12.6 needs Maxwell and 525, and lacks Blackwell.
    if capability >= 10 or (capability >= 7.5 and release >= 580):
        return "cu130"
    return "cu126" if capability >= 5 and release >= 525 else "cpu"


def pip(*arguments: str) -> bool:
    python = ROOT / ".venv" / ("Scripts" if platform.system() == "Windows" else "bin") / "python"
    return not subprocess.call([str(python), "-m", "pip", "install", *arguments], cwd=ROOT)


def install(build: str) -> bool:
    """PyTorch comes first, so that pip refuses a machine that it lacks before any download."""
    venv.create(ROOT / ".venv", with_pip=True, symlinks=platform.system() != "Windows")
    pins = (ROOT / "requirements.txt").read_text().split()
    torch = next(pin for pin in pins if pin.startswith("torch=="))
    if build != _ON_PYPI.get(platform.system(), build):
        print(f"Installing PyTorch's {build} build. `make TORCH=...` picks another.", flush=True)
        index = ("--index-url", f"https://download.pytorch.org/whl/{build}", "--retries", "1")
        places = ("--no-index", "-qqq"), index
        if not any(pip("--no-deps", *place, f"{torch}+{build}") for place in places):
            print("That build is out of reach, so the usual one is taken.", flush=True)
    project = ("--no-deps", "--no-build-isolation", "--editable", ".")
    return pip("--no-deps", torch) and pip("--requirement", "requirements.txt") and pip(*project)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make .venv, with the pinned libraries.")
    parser.add_argument("--torch", choices=("auto", "cpu", "cuda"), default="auto")
    wanted, is_new = parser.parse_args().torch, not (ROOT / ".venv").exists()
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        sys.exit("Error: the libraries need Python 3.11 to 3.14, as in `make PYTHON=python3.12`.")
    build = "cpu" if wanted == "cpu" else build_for_gpu()
    if not install("cu130" if wanted == "cuda" and build == "cpu" else build):
        if is_new:
            shutil.rmtree(ROOT / ".venv")
        sys.exit("Error: pip failed, and says why above. docs/reproducing.md lists what is needed.")


if __name__ == "__main__":
    main()
