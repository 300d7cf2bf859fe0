import os
import sys
from pathlib import Path

import pytest

# These pin OpenBLAS to an older kernel, which would weaken the peers. It reads them as it loads.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

options = ["-q", "-o", "python_files=bench_*.py", "-W", "ignore", "-p", "no:cacheprovider"]
sys.exit(pytest.main([str(Path(__file__).parent), *options, *sys.argv[1:]]))
