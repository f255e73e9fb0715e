"""Setting up PyTorch for a stage: its device and its threads."""

import ctypes
import platform

import torch

from pipeline.base.errors import UserError

# These are the numbers of two parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(setting: str, key: str) -> torch.device:
    """Return the device that `setting` names. `auto` is CUDA where there is one, else the CPU.

    Raise UserError, which calls the setting `key`, if that device is missing.
    """
    if setting == "auto":
        setting = "cuda" if torch.cuda.is_available() else "cpu"
    if not torch.get_device_module(setting).is_available():
        raise UserError(
            f"{key} is {setting}, but PyTorch finds no {setting.upper()} device. Use cpu or auto."
        )
    if setting == "cuda":
        # By default cuDNN's LSTM multiplies in TF32, which keeps only three decimal digits.
        torch.backends.cudnn.allow_tf32 = False
    return torch.device(setting)


def for_own_models(device: torch.device) -> torch.device:
    """Return `device`, or the CPU if it is Apple's `mps`, for a model or resolver of ours.

    They sum in float64, which `mps` lacks. So it serves only pretrained networks.
    """
    return torch.device("cpu") if device.type == "mps" else device


def own_models_device(setting: str, key: str) -> torch.device:
    """Return the device that `setting` names, or the CPU for `mps`, which lacks float64.

    `key` is what an error calls the setting.
    """
    return for_own_models(choose_device(setting, key))


def check_processes(processes: int, device: torch.device) -> None:
    """Raise UserError if there are more training processes than GPUs. A CPU takes any number."""
    if device.type == "cpu":
        return
    gpus = torch.get_device_module(device).device_count()
    if processes > gpus:
        raise UserError(
            f"train.processes is {processes}, but each needs a GPU and PyTorch finds {gpus}. "
            "Lower it, or set train.device to cpu."
        )


def tune_arithmetic(threads: int | None) -> None:
    """Make PyTorch flush denormal numbers to zero, and use `threads` threads unless it is None."""
    # Tiny probabilities and Adam's moments turn denormal, which is slow on many processors.
    # Worker threads inherit the flag, so it is set before they start.
    torch.set_flush_denormal(True)
    if threads is not None:
        torch.set_num_threads(threads)


def tune_process(threads: int | None) -> None:
    """Tune PyTorch's arithmetic and the memory allocator for speed.

    This affects the whole process, so only commands call it.
    """
    tune_arithmetic(threads)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns large blocks to the kernel and faults them in again each step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
