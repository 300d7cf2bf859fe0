import sys
from pathlib import Path

import pytest

options = ["-q", "-o", "python_files=bench_*.py", "-W", "ignore", "-p", "no:cacheprovider"]
sys.exit(pytest.main([str(Path(__file__).parent), *options, *sys.argv[1:]]))
