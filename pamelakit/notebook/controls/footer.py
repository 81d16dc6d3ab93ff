"""The explorer's last row: the code for the present view, and what was kept from the cell's last run."""

import html
from collections.abc import Callable

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.notebook.controls import parts

_COPY_BUTTON = (
    '<button class="jupyter-button" style="width: 100px" '
    "onclick=\"navigator.clipboard.writeText(this.nextSibling.textContent).then(() => this.textContent = 'Copied')\""
    ">Copy</button>"
)
_CODE_STYLE = (
    "user-select: all; max-height: 24em; overflow: auto; padding: 6px; border: 1px solid #8884; line-height: 1.4"
)


class Footer:
    """It calls `on_code` when the user asks to see the code, or to hide it."""

    def __init__(self, on_code: Callable[[], None]) -> None:
        self.wants_code = False
        self._on_code = on_code
        self._code_button = parts.button("Show code", "Show Python that makes the present view again")
        self._reset_button = parts.button("", "")
        self._kept = parts.prose()
        self._kept.layout.flex = "1 1 200px"
        self._code = parts.prose()
        self.box = widgets.VBox([parts.row([self._code_button, self._reset_button, self._kept]), self._code])
        self._code_button.on_click(lambda _: self._toggle_code())
        parts.set_visible(self._reset_button, False)

    def on_reset(self, callback: Callable[[], None]) -> None:
        """Call this when the user asks to start afresh, or to undo that."""
        self._reset_button.on_click(lambda _: callback())

    def _toggle_code(self) -> None:
        self.wants_code = not self.wants_code
        self._code_button.description = "Hide code" if self.wants_code else "Show code"
        self._code.value = ""
        self._on_code()

    def show_code(self, code: str) -> None:
        """Show code that is up to date, with a button that copies it."""
        self._code.value = f'{_COPY_BUTTON}<pre style="{_CODE_STYLE}">{html.escape(code)}</pre>'

    def show_waiting(self) -> None:
        """Take the code away while work goes on, so that nobody copies that of an earlier view."""
        self._code.value = markup.text("The code will show when the work under way has ended.")

    def offer_fresh_start(self, message: str) -> None:
        """Say what was kept, beside a button that drops it."""
        self._offer(message, "Start afresh", "Drop what was done here, and show only what the cell says")

    def offer_undo(self) -> None:
        """Offer to bring back what a fresh start has dropped."""
        self._offer("The explorer now shows only what the cell says.", "Undo", "Bring back the data and the values")

    def _offer(self, message: str, label: str, tooltip: str) -> None:
        self._kept.value = markup.text(message, "font-size: 90%; padding: 5px")
        self._reset_button.description = label
        self._reset_button.tooltip = tooltip
        parts.set_visible(self._reset_button, True)
