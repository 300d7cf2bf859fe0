"""Benchmarks. Run `python -m bench`, with any of pytest's options, such as `-k whiten`."""

import importlib
import os

import threadpoolctl

# These pin OpenBLAS to an older kernel, which would weaken the peers. It reads them as it loads.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
importlib.import_module("scipy.linalg")

# faiss and OpenCV bring an old OpenBLAS, which takes a slow kernel on a CPU that it doesn't
# know. They load later, so they can be given the kernel that NumPy's copy chose.
for pool in threadpoolctl.threadpool_info():
    if pool.get("architecture") in ("Haswell", "SkylakeX"):
        os.environ["OPENBLAS_CORETYPE"] = pool["architecture"]
