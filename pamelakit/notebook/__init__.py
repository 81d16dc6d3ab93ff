"""The %%pamela magic and the explorer: the only importers of IPython and ipywidgets."""
