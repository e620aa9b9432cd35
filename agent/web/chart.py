"""The geometry of the context and cost charts, in a box of 100 by 100. A long run is drawn from its peaks."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from agent.api.watching import Watched
from agent.runner.usage import LAYERS, layers_of, memory_layers

FEWEST_COLUMNS = 10
MOST_COLUMNS = 120


class Column(NamedTuple):
    turn: int
    role: str
    layers: dict[str, int]
    cost_so_far: float

    @property
    def tokens(self) -> int:
        return sum(self.layers.values())


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    latest: dict[str, int]

    @property
    def peak(self) -> int:
        return max(column.tokens for column in self.columns)

    @property
    def width(self) -> float:
        return 100 / max(FEWEST_COLUMNS, len(self.columns))

    def areas(self) -> dict[str, str]:
        """An SVG path for each layer. The steadiest lies at the bottom, as it comes first in a prompt."""
        scale, floors, paths = 100 / (self.peak or 1), [100.0] * len(self.columns), {}
        for layer in reversed(LAYERS):
            paths[layer] = ""
            for place, column in enumerate(self.columns):
                if height := column.layers[layer] * scale:
                    floors[place] -= height
                    left, right = place * self.width, (place + 1) * self.width
                    paths[layer] += f"M{left:.2f} {floors[place]:.2f}H{right:.2f}v{height:.2f}H{left:.2f}z"
        return paths

    def cost_line(self) -> str:
        scale = 100 / (self.columns[-1].cost_so_far or 1)
        points = [f"{n * self.width:.2f},{100 - c.cost_so_far * scale:.2f}" for n, c in enumerate(self.columns, 1)]
        return " ".join(["0,100", *points])


def chart_of(watched: Watched) -> Chart | None:
    points, talks = watched.points, watched.state.talks
    if not points:
        return None
    count, columns = min(len(points), MOST_COLUMNS), []
    for start, end in pairwise(len(points) * place // count for place in range(count + 1)):
        peak = max(range(start, end), key=lambda turn: points[turn].context_tokens)
        talk = talks[points[peak].conversation]
        layers = layers_of(talk, points[peak].context_tokens)
        columns.append(Column(peak + 1, talk.role, layers, points[end - 1].cost_so_far))
    return Chart(columns, memory_layers(watched.state))
