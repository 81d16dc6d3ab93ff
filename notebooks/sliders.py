"""Sliders for any plot, for the lessons that have no model to explore."""

import base64
import inspect

import ipywidgets as widgets

from pamelakit.notebook import saved_view
from pamelakit.plots.picture import Picture


class Sliders(widgets.VBox):
    """Shows what `draw(ax, **values)` draws. Each keyword is a slider's name and its values.

    A slider starts at the default of that argument of `draw`, or else at its first value. The latest plot is saved with
    the notebook, so it still shows when there is no kernel.
    """

    def __init__(self, draw, **choices):
        self.draw = draw
        self.image = widgets.Image(width=768)
        self.error = widgets.Label()
        self.sliders = {
            name: widgets.SelectionSlider(options=values, description=name, continuous_update=False)
            for name, values in choices.items()
        }
        for name, argument in inspect.signature(draw).parameters.items():
            if name in self.sliders and argument.default is not argument.empty:
                self.sliders[name].value = argument.default
        super().__init__([*self.sliders.values(), self.error, self.image])
        self.saver = saved_view.ViewSaver(self, lambda: self.view)
        self.redraw()
        for slider in self.sliders.values():
            slider.observe(self.moved, "value")

    def picture(self):
        """Return the plot at the sliders' present values."""
        figure = Picture(figsize=(8, 3.4), layout="constrained")
        self.draw(figure.subplots(), **{name: slider.value for name, slider in self.sliders.items()})
        return figure

    def redraw(self):
        self.view = saved_view.first_view([self], repr(self))
        self.image.value = base64.b64decode(self.view.data["image/png"])
        self.error.value = ""

    def moved(self, change):
        try:
            self.redraw()
        except Exception as error:  # Jupyter would hide it, and leave the old plot beside the new values.
            self.image.value = b""
            self.error.value = f"{type(error).__name__}: {error}"
        self.saver.changed()

    def __repr__(self):
        return f"<Sliders for {', '.join(self.sliders)}>"

    def _repr_mimebundle_(self, **options):
        """Return the widget, and a picture of it for viewers that have no kernel."""
        return super()._repr_mimebundle_(**options) | self.view.data, self.view.metadata
