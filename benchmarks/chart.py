"""The chart of context and bill over 1,000 turns."""

from pathlib import Path

from benchmarks.peers import PEERS
from benchmarks.results import Results
from benchmarks.sections import LENGTHS, OURS, job_key

CHART = Path(__file__).parent.parent / "docs/images/context-and-bill.svg"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
PANELS = {"context": "Largest request in each ten turns (tokens)", "bill": "Bill so far (tokens, with an ideal cache)"}


def draw(results: Results, path: Path = CHART) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (series, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for agent, colour in zip((OURS, *PEERS), COLOURS, strict=True):
            saved = results.load(agent)
            if played := [saved[key] for turns in LENGTHS if (key := job_key("reading", turns)) in saved]:
                curve = played[-1]["curve"]
                label = agent if played[-1]["turns"] == LENGTHS[-1] else f"{agent} (run to {played[-1]['turns']})"
                axes.plot(curve["turn"], curve[series], color=colour, label=label, linewidth=1.3 + (agent == OURS))
        axes.set(title=title, xlabel="Turn of a scripted job", xlim=(0, LENGTHS[-1]), ylim=(0, None))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same figures then give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
