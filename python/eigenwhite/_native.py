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

_build, _, _vnni = _chosen.partition("-")
_module = importlib.import_module(f"._eigenwhite_{_build}", __package__)
if _vnni:
    _module.choose_avx_vnni()
globals().update({name: value for name, value in vars(_module).items() if name[0] != "_"})
