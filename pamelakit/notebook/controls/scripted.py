"""The base of widgets that have JavaScript of their own."""

import uuid
from pathlib import Path
from typing import Any

import anywidget
import traitlets


def script(file: Path) -> str:
    """Return a widget's JavaScript. Its `render` must await `hearTheKernel(model)`, which scripted.js explains."""
    return Path(__file__).with_suffix(".js").read_text("utf-8") + file.read_text("utf-8")


class ScriptedWidget(anywidget.AnyWidget):
    """A widget whose script can find its own model in the browser. Its `_esm` comes from `script`."""

    own_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        own_id = uuid.uuid4().hex
        super().__init__(model_id=own_id, own_id=own_id, **traits)
