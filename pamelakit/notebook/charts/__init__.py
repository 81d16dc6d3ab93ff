"""Live charts, which BokehJS draws in the browser from the descriptions in `plots.chart`."""

from pamelakit.notebook.charts.live_chart import LiveChart, on_zoom

__all__ = ["LiveChart", "on_zoom"]
