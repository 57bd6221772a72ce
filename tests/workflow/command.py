import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "analysis.py"


def run_command(*arguments, cwd):
    command = [sys.executable, SCRIPT, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)
