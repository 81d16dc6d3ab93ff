"""The files of the JupyterLab extension."""

import hashlib
import json
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "labextension"


def test_the_address_changes_with_the_scripts_so_that_no_browser_keeps_old_ones():
    scripts = "".join(path.read_text("utf-8") for path in sorted(FOLDER.glob("static/*.js")))
    digest = hashlib.sha256(scripts.encode()).hexdigest()[:12]
    address = json.loads((FOLDER / "package.json").read_text("utf-8"))["jupyterlab"]["_build"]["load"]
    assert address == f"static/remoteEntry.js?v={digest}", "Put the new digest in labextension/package.json."
