"""Sliders for any plot, for the lessons that have no model to explore."""

import base64
import inspect
import io

import ipywidgets as widgets
from matplotlib.figure import Figure


class Sliders(widgets.VBox):
    """Shows what `draw(ax, **values)` draws. Each keyword is a slider's name and its values.

    A slider starts at the default of that argument of `draw`, or else at its first value.
    """

    def __init__(self, draw, **choices):
        self.draw, self.image, self.error = draw, widgets.Image(width=768), widgets.Label()
        self.sliders = {
            name: widgets.SelectionSlider(options=values, description=name, continuous_update=False)
            for name, values in choices.items()
        }
        for name, argument in inspect.signature(draw).parameters.items():
            if name in self.sliders and argument.default is not argument.empty:
                self.sliders[name].value = argument.default
        super().__init__([*self.sliders.values(), self.error, self.image])
        self.redraw()
        for slider in self.sliders.values():
            slider.observe(self.moved, "value")

    def redraw(self):
        figure, png = Figure(figsize=(8, 3.4), layout="constrained"), io.BytesIO()
        self.draw(figure.subplots(), **{name: slider.value for name, slider in self.sliders.items()})
        figure.savefig(png, format="png", dpi=120)
        self.image.value, self.error.value = png.getvalue(), ""

    def moved(self, change):
        try:
            self.redraw()
        except Exception as error:  # Jupyter would hide it, and leave the old plot beside the new values
            self.image.value, self.error.value = b"", f"{type(error).__name__}: {error}"

    def __repr__(self):
        return f"<Sliders for {', '.join(self.sliders)}>"

    def _repr_mimebundle_(self, **options):
        """The widget, and a picture of it for viewers that have no kernel."""
        picture = {"text/plain": repr(self), "image/png": base64.b64encode(self.image.value).decode()}
        return super()._repr_mimebundle_(**options) | picture, {"image/png": {"width": int(self.image.width)}}
