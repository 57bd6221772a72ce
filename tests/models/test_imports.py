import os
import subprocess
import sys
from pathlib import Path


def run_python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DGL")}
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        cwd=Path(__file__).parents[2],
        env=inherited | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_importing_dgl_neither_prints_nor_writes_to_home(tmp_path):
    result = run_python("import hh_analysis.models.mpnn.dgl_library", HOME=str(tmp_path))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert list(tmp_path.iterdir()) == []


def test_settings_and_saved_scores_need_nothing_heavy():
    result = run_python(
        "import sys, hh_analysis.models.settings, hh_analysis.models.storage;"
        "print(sys.modules.keys() & {'torch', 'dgl', 'numba'})"
    )
    assert result.stdout == "set()\n"
