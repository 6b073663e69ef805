"""Run the lessons and store their outputs: python -m tests.notebook.lessons [MODE] [FILE ...]

The mode "heal" asks the embedded model for whatever the recordings lack, and "record" for all.
"""

import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))


def executed(path, mode="replay", prelude=""):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    source = cells[0].source
    cells[0].source = prelude + source.replace('MODE = "replay"', f'MODE = "{mode}"')
    options = {"record_timing": False, "store_widget_state": False, "timeout": None}
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    cells[0].source = source
    for cell in cells:
        for output in cell.outputs:  # a widget dies with its kernel; its timeline stays
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    return notebook


def main(mode="replay", *paths):
    import nbformat

    for path in map(Path, paths or LESSONS):
        nbformat.write(executed(path, mode), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
