"""A policy at work on a map or in the ghost maze, frame by frame: in the terminal or as a GIF."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.base.messages import Remedy
from bellmark.environments.simulate import simulate
from bellmark.model.grid import DIRECTIONS
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.model.result import View
from bellmark.output.colours import INK, ink_on
from bellmark.output.maps import END, Board, scale_of
from bellmark.output.terminal.maps import draw_map, fits
from bellmark.planning.evaluation import evaluate_exactly

MAX_FRAMES, MAX_GIF_PIXELS = 100_000, 500_000_000
_SIDE, _CAPTION = 560, 26
_HALF_ARROW = np.array([0.22, 0.03 + 0.13j, 0.03 + 0.04j, -0.2 + 0.04j])
_ARROW = np.append(_HALF_ARROW, _HALF_ARROW[::-1].conj())


class Frame(NamedTuple):
    state: Any
    caption: str


@dataclass(frozen=True)
class Episode:
    steps: int
    score: float
    ending: str
    frames: list[Frame]


def play(problem: Any, policy: Policy, steps: int, seed: int) -> Episode:
    log = simulate(problem, policy, episodes=1, steps=steps, seed=seed)
    states = log.states.take(np.append(log.state, log.next_state[-1]))
    actions = [log.choices.action_of(pair) for pair in log.pair]
    scores, won = np.cumsum(log.reward), getattr(problem, "won", None)
    ending = "stopped before the end"
    if log.terminated[-1]:
        ending = "ended" if won is None else "won" if won(states[-1]) else "lost"
    captions = ["step 0"] + [
        f"step {at}: {words.label(action)}, score {words.number(score)}"
        for at, (action, score) in enumerate(zip(actions, scores, strict=True), start=1)
    ]
    captions[-1] += f", {ending}"
    return Episode(len(log), float(scores[-1]), ending, list(map(Frame, states, captions)))


def check_playable(problem: Any, width: int | None) -> None:
    """`width` is that of the terminal, if it is to be watched in one."""
    if not getattr(problem, "grid" if isinstance(problem, MDP) else "draw", None):
        raise ModelError(f"Only a map or a maze can be watched, not {problem!r}. Use simulate.")
    if width and isinstance(problem, MDP) and not fits(Board(problem.view()), width):
        raise ModelError("The map is too large for this terminal. Write a GIF with --gif.")


def stage_for(problem: Any, policy: Policy) -> "MapStage | MazeStage":
    if not isinstance(problem, MDP):
        return MazeStage(problem)
    return MapStage(evaluate_exactly(problem, policy).view(0, policy))


class MapStage:
    """The policy's exact values and its arrows, under a marker that moves."""

    def __init__(self, view: View) -> None:
        self.board, self.states, self.scale = Board(view), view.choices.states, scale_of(view)
        self.block = self.board.block_for(_SIDE, _SIDE)
        self.size = max(1, min(64, _SIDE // max(self.board.cells.shape)))
        self.backdrop = self._backdrop()

    def text(self, state: Any, width: int) -> Text:
        return draw_map(self.board, self.scale, width, self.states.position(state))

    def image(self, state: Any) -> Image.Image:
        place = np.argwhere(self.board.cells == self.states.position(state))[0]
        picture, (y, x) = self.backdrop.copy(), (place // self.block + 0.5) * self.size
        radius = max(4, 0.3 * self.size)
        ImageDraw.Draw(picture).circle((x, y), radius, "#f0e442", "black", 2)
        return picture

    def _backdrop(self) -> Image.Image:
        board, size = self.board, self.size
        pixels = board.pixels(self.scale, self.block)
        picture = Image.fromarray(pixels.repeat(size, axis=0).repeat(size, axis=1))
        if size < 12:
            return picture
        pen, ways = ImageDraw.Draw(picture), dict(zip("↑→↓←", DIRECTIONS.values(), strict=True))
        for (row, column), position in np.ndenumerate(board.cells):
            centre, ink = complex(column + 0.5, row + 0.5) * size, ink_on(pixels[row, column])
            pen.rectangle(
                [column * size, row * size, (column + 1) * size, (row + 1) * size], outline="white"
            )
            mark = "" if position < 0 else board.mark(position)
            if mark == END:
                shown = words.number(board.values[position], 3)
                pen.text((centre.real, centre.imag), shown, ink, anchor="mm", font_size=size / 3)
            elif mark in ways:
                heading = complex(*ways[mark]).conjugate() * size
                corners = centre + heading * _ARROW
                pen.polygon([(each.real, each.imag) for each in corners], ink)
        return picture


class MazeStage:
    """Any simulator whose `draw(state)` gives layout text."""

    # For each character: its look in a terminal, its colour, and its radius as a share of a cell.
    LOOKS: ClassVar = {
        "%": ("██", "#145faa", 0.0),
        ".": (" ·", "#f6f4ee", 0.09),
        "o": (" o", "#f6f4ee", 0.22),
        "P": (" @", "#f0e442", 0.4),
        "G": (" G", "#d55e00", 0.4),
        "g": (" g", "#56b4e9", 0.4),
    }

    def __init__(self, game: Any) -> None:
        self.game = game

    def text(self, state: Any, width: int) -> Text:
        drawn = Text(no_wrap=True)
        for char in self.game.draw(state):
            look, colour, _ = self.LOOKS.get(char, (f"{words.inert(char):>2}", "white", 0))
            drawn.append("\n" if char == "\n" else look, f"bold {colour} on {INK}")
        return drawn

    def image(self, state: Any) -> Image.Image:
        rows = self.game.draw(state).splitlines()
        columns = max(map(len, rows))
        size = max(4, min(48, _SIDE // max(columns, len(rows))))
        picture = Image.new("RGB", (size * columns, size * len(rows)), INK)
        pen = ImageDraw.Draw(picture)
        for y, row in enumerate(rows):
            for x, char in enumerate(row):
                if char in self.LOOKS:
                    self._sprite(pen, char, (x + 0.5) * size, (y + 0.5) * size, size)
        return picture

    def _sprite(self, pen: ImageDraw.ImageDraw, char: str, x: float, y: float, size: int) -> None:
        _, colour, share = self.LOOKS[char]
        radius = size * (share or 0.5)
        if char == "%":
            pen.rectangle([x - radius, y - radius, x + radius, y + radius], colour)
            return
        pen.circle((x, y), radius, colour)
        if char in "Gg":
            pen.rectangle([x - radius, y, x + radius, y + radius], colour)
            for side in (-0.4, 0.4):
                pen.circle((x + side * radius, y - 0.2 * radius), radius / 4, "white")


def watch(stage: MapStage | MazeStage, episode: Episode, console: Console, fps: float) -> None:
    """Animate in place on a terminal. Anywhere else, print the frames one after another."""
    scenes = (Group(stage.text(state, console.width), Text(said)) for state, said in episode.frames)
    if not console.is_terminal:
        for scene in scenes:
            console.print(scene, "")
        return
    with Live(console=console, auto_refresh=False) as live:
        for scene in scenes:
            live.update(scene, refresh=True)
            time.sleep(1 / fps)


def write_gif(stage: MapStage | MazeStage, episode: Episode, path: PathLike, fps: float) -> None:
    def pictures() -> Iterator[Image.Image]:
        for state, caption in episode.frames:
            scene = stage.image(state)
            picture = Image.new("RGB", (max(scene.width, 340), scene.height + _CAPTION), "white")
            picture.paste(scene, ((picture.width - scene.width) // 2, 0))
            place = 6, scene.height + _CAPTION / 2
            ImageDraw.Draw(picture).text(place, caption, "black", anchor="lm", font_size=13)
            yield picture.quantize(method=Image.Quantize.FASTOCTREE)

    frames = pictures()
    first = next(frames)
    if (most := MAX_GIF_PIXELS // (first.width * first.height)) < episode.steps:
        raise ModelError(
            f"A GIF of this size holds {most:,} steps.",
            Remedy("Give {steps} or fewer.", steps=most),
        )
    pauses = [max(20, round(1000 / fps))] * episode.steps + [2000]
    with atomic_write(path) as file:
        first.save(file, "gif", save_all=True, append_images=frames, duration=pauses, loop=0)
