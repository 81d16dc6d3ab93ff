"""The formulas above the tabs, and the folds that say what the machines assume."""

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.errors import PamelaError
from pamelakit.notebook.controls import parts
from pamelakit.notebook.panels.targets import Target

_LONGEST_UNFOLDED = 1200  # characters of LaTeX. It is a judgement of what would push the plot out of sight.


def formula_widgets(targets: list[Target]) -> list[widgets.Widget]:
    """Return each distinct formula. Several, or a long one, are folded so that the plot stays in sight."""
    machines: dict[str, list[str]] = {}
    for target in targets:
        try:
            formula = target.model.reduce()._repr_html_()
        except PamelaError:
            continue  # Drawing meets the same error, and shows it.
        machines.setdefault(formula, []).append(target.name)
    children = []
    for formula, names in machines.items():
        if len(machines) > 1:
            children.append(widgets.HTML(markup.text(", ".join(names), "font-weight: bold")))
        children.append(widgets.HTMLMath(formula, layout=widgets.Layout(overflow="auto hidden")))
    if len(machines) > 1:
        return [widgets.Accordion([widgets.VBox(children)], titles=["Formulas for each machine"])]
    if any(len(formula) > _LONGEST_UNFOLDED for formula in machines):
        return [widgets.Accordion(children, titles=["Formulas"])]
    return children


def assumptions_html(targets: list[Target]) -> str:
    """Return a fold with the notes of each target's model."""
    folds = [parts.folded_notes(f"What {each.name or 'the model'} assumes", each.model.notes) for each in targets]
    return "".join(folds)
