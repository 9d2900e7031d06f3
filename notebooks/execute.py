"""Run notebooks. With --small they use little data in a scratch folder, and are left as they are.

python notebooks/execute.py [--small] NOTEBOOK...
"""

import argparse
import os
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config


def execute(path: Path, folder: Path, sockets: Path) -> str:
    """The notebook with its outputs, but without progress bars or this machine's folders."""
    notebook = nbformat.read(path, as_version=4)
    kernels = Config(
        {"KernelManager": {"transport": "ipc", "ip": str(sockets)}}
    )  # No port is opened.
    place = {"metadata": {"path": folder}}
    NotebookClient(notebook, config=kernels, resources=place, record_timing=False).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [x for x in cell.outputs if x.get("name") != "stderr"]
    return nbformat.writes(notebook).replace(f"{folder}/", "") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", type=Path, nargs="+")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    os.environ["SMALL"] = "1" * options.small
    with tempfile.TemporaryDirectory() as scratch:
        for path in options.notebooks:
            folder = Path(scratch) if options.small else path.resolve().parent
            executed = execute(path, folder, Path(scratch, path.stem))
            if not options.small:
                path.write_text(executed, encoding="utf-8")
            print(f"{path} ran.")


if __name__ == "__main__":
    main()
