"""Draws the curves that come as JSON on stdin, the first in bold, into the file named."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
PANELS = {"context": "Largest request in each ten turns (tokens)", "bill": "Bill so far (tokens, with an ideal cache)"}

curves = json.load(sys.stdin)
figure = Figure(figsize=(10, 3.8), layout="constrained")
for axes, (series, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
    for place, (label, curve) in enumerate(curves.items()):
        axes.plot(curve["turn"], curve[series], color=COLOURS[place], label=label, linewidth=1.3 if place else 2.4)
    axes.set(title=title, xlabel="Turn of a scripted job", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
# The same figures then give the same file.
with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
    figure.savefig(sys.argv[1], metadata={"Date": None})
