"""The kernel module for this CPU. Exactly one build is ever loaded."""

import importlib
import os

from ._eigenwhite_cpu import supported_instruction_sets

_supported = supported_instruction_sets()
_chosen = os.environ.get("EIGENWHITE_ISA") or _supported[-1]
if _chosen not in _supported:
    raise ImportError(
        f"EIGENWHITE_ISA={_chosen!r} is not available on this CPU. "
        f"Unset it, or choose from {', '.join(_supported)}."
    )

_module = importlib.import_module(f"._eigenwhite_{_chosen}", __package__)
globals().update({name: value for name, value in vars(_module).items() if name[0] != "_"})
