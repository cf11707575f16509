"""Where torch's arithmetic runs. Secret randomness never leaves the host.

Inside `running_on`, new tensors are made on the device. So `torch.as_tensor` takes an array there,
and `.cpu().numpy()` brings one back; on the CPU neither copies. Torch is imported only when needed.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dpsynth.errors import InputError

DEVICES = ("auto", "cpu", "cuda")


def check_device(device: object) -> None:
    """Refuse a name that is not one of `DEVICES`."""
    if device not in DEVICES:
        raise InputError(f"There is no device {device!r}. Choose from: {', '.join(DEVICES)}.")


def choose_device(device: str, needs_torch: bool) -> str:
    """Either cpu or cuda. Looking for a GPU means importing torch, which can outlast the work."""
    check_device(device)
    if device == "cpu" or (device == "auto" and not needs_torch):
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        reason = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(f"The device cuda needs a GPU, but torch {reason}. Use --device cpu.")
    return "cpu"


@contextmanager
def running_on(device: str, seed: int = 0) -> Iterator[None]:
    """Compute on `device` from `seed`. The caller's settings and random state are restored."""
    import torch

    gpus = [torch.cuda.current_device()] if device == "cuda" else []
    with torch_defaults(device), torch.random.fork_rng(devices=gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if device == "cuda":
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def torch_defaults(device: str = "cpu") -> Iterator[None]:
    """Compute in plain float32 on `device`, whatever the caller has set, and restore that after."""
    if sys.modules.get("torch") is None:  # so nothing has been set
        yield
        return
    import torch

    from dpsynth.private.clipping import full_precision

    with ExitStack() as stack:
        if device == "cuda":
            stack.enter_context(torch.device("cuda", torch.cuda.current_device()))
        elif not torch.empty(0).is_cpu:  # only then, since the context slows every operation
            stack.enter_context(torch.device("cpu"))
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(full_precision(device))
        yield
