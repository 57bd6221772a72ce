"""dask's command line, on what looks like a machine of coffea-casa."""

import importlib.util
import os
import sys
from pathlib import Path

from dask.cli import run_cli

if __name__ == "__main__":
    project = Path(__file__).parents[2]
    sys.path = [p for p in sys.path if Path(p) not in (project, Path(__file__).parent)]
    sys.meta_path = [finder for finder in sys.meta_path if "__editable__" not in repr(finder)]
    sys.modules.update(torch=None, dgl=None, pyhf=None)
    assert importlib.util.find_spec("hh_analysis") is None

    access = os.access
    os.access = lambda path, *rest, **more: (
        "private" not in Path(path).parts[-2:] and access(path, *rest, **more)
    )
    run_cli()
