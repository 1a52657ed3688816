"""Runs torch_geometric's layers on bten's fused operators, with no `[edges, features]` tensor.

torch_geometric is optional: only `enable` imports it.
"""

import warnings
from importlib import import_module

from bten._library import gpus_in_use, require_cuda_kernels
from bten._names import DEVICE_TYPES, Names
from bten.pyg._diversion import is_diverting, restore_all

__all__ = ["disable", "enable"]

_KNOWN_RELEASES = ("2.6", "2.7", "2.8")


def enable(*, devices: Names = "cpu") -> None:
    """Fuse torch_geometric's message passing in this process, in layers old and new.

    `devices` takes "cpu" and "cuda". What cannot be fused runs as before, and so does everything,
    after a warning, under a release of torch_geometric that bten does not know. This is
    independent of `bten.enable`. Call it while no other thread is running a layer.
    """
    device_types = frozenset(DEVICE_TYPES.read(devices))
    if "cuda" in device_types:
        require_cuda_kernels(gpus_in_use())
    try:
        version = import_module("torch_geometric").__version__
    except ImportError as error:
        raise ImportError(
            f"bten.pyg needs torch_geometric (pip install torch_geometric): {error}"
        ) from error
    except AttributeError as error:
        raise ImportError(
            "bten.pyg needs torch_geometric, and the installed one does not import under this "
            f"release of torch: {error}"
        ) from error
    if ".".join(version.split(".")[:2]) not in _KNOWN_RELEASES:
        warnings.warn(
            f"bten.pyg knows torch_geometric {', '.join(_KNOWN_RELEASES)} but not {version}, "
            "so its layers run unfused",
            RuntimeWarning,
            stacklevel=2,
        )
        return

    from bten.pyg import _functions, _operands, _propagate, _repeated_graphs

    _operands.device_types = device_types
    _functions.install()
    _propagate.install()
    _repeated_graphs.install()


def disable() -> None:
    """Give torch_geometric its own code back, and free what was kept about its graphs."""
    if is_diverting():
        from bten.pyg import _repeated_graphs

        restore_all()
        _repeated_graphs.forget_all()
