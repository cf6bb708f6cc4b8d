"""Searches for a rule that a row meets, and under which the model keeps to the row's class."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from gpushap.coalitions.engine import Game
from gpushap.coalitions.intervals import Bins, Interval
from gpushap.coalitions.verdicts import Verdict
from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.threads import row_slices
from gpushap_kernels.cuda import runtime

Rule: TypeAlias = dict[int, Interval]  # by column, in the order in which they were added
_SCREENING, _FINALISTS = 96, 8  # every candidate gets that many draws, and the best few get them all
_STEPS_PER_PLAYER = 3


@dataclass(frozen=True, eq=False)
class Draws:
    """Background rows, to be brought under rules. Rules share them, so that their differences are sharp."""

    background_rows: Array  # (draws, columns)
    uniform: Array  # (columns, draws), which choose the values that replace those that break a rule
    forced: dict[tuple[int, Interval], Array] = field(default_factory=dict)  # columns already worked out

    def first(self, count: int) -> "Draws":
        return Draws(self.background_rows[:count], self.uniform[:, :count])


class RuleSearch:
    """For one row of a game."""

    def __init__(
        self,
        game: Game,
        row: int,
        bins: list[Bins],
        verdict: Verdict,
        background_classes: Array,
        max_length: int,
    ) -> None:
        self._game, self._bins, self._verdict, self._max_length = game, bins, verdict, max_length
        self._position, self._engine = np.array([row]), game.engine
        self._own = runtime.to_host(game.rows[row])
        self.predicted = self._classes(self._own[None])[0]
        self._agrees = background_classes == self.predicted
        used = np.flatnonzero(self._engine.used_players()).tolist()
        self._choices = {player: self._choices_for(player) for player in used}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        background_rows = rng.choice(len(self._engine.weights), count, p=self._engine.weights)
        cells = self._engine.background[background_rows].astype(self._own.dtype, copy=False)
        return Draws(cells, rng.random((len(self._own), count)))

    def agreement(self, rules: Sequence[Rule], draws: Draws) -> Array:
        """Booleans (rules, draws): whether the model gives the row's class on each draw, under each rule."""
        together = max(self._game.evaluator.tile_size() // len(draws.background_rows), 1)
        agrees = np.zeros((len(rules), len(draws.background_rows)), bool)
        for part in row_slices(len(rules), together):
            samples = np.repeat(draws.background_rows[None], len(rules[part]), axis=0)
            for lines, rule in zip(samples, rules[part], strict=True):
                for column, interval in rule.items():
                    lines[:, column] = self._forced(column, interval, draws)
            agrees[part] = self._classes(samples) == self.predicted
        return agrees

    def coverage(self, rule: Rule) -> float:
        return min(float(self._engine.weights[self._covered(rule)].sum()), 1.0)

    def observed(self, rule: Rule, among: Array | None = None) -> float:
        """The precision on the background rows that meet the rule as they are, or NaN if none does."""
        rows = self._covered(rule, among)
        return (
            float(np.average(self._agrees[rows], weights=self._engine.weights[rows]))
            if len(rows)
            else math.nan
        )

    def grown(self, rule: Rule, goal: float, draws: Draws) -> tuple[Rule, float]:
        """Tightens the rule until its precision reaches the goal. Gives the best one met."""
        best, screening = (rule, float(self._precisions([rule], draws)[0])), draws.first(_SCREENING)
        for _ in range(_STEPS_PER_PLAYER * self._max_length):
            if best[1] >= goal or not (finalists := self._finalists(rule, screening)):
                break
            precision = self._precisions(finalists, draws)
            passes = precision >= goal
            chosen = self._widest(finalists, passes) if passes.any() else int(precision.argmax())
            rule = finalists[chosen]
            if precision[chosen] > best[1]:
                best = rule, float(precision[chosen])
        return best

    def loosened(self, rule: Rule, goal: float, draws: Draws) -> Rule:
        """Drops and widens conditions for as long as the precision stays at the goal."""
        while candidates := list(self._looser(rule)):
            passes = self._precisions(candidates, draws) >= goal
            if not passes.any():
                break
            rule = candidates[self._widest(candidates, passes)]
        return rule

    def _precisions(self, rules: list[Rule], draws: Draws) -> Array:
        """On the draws or on real rows, whichever is lower. They differ where features are dependent."""
        return np.fmin(self.agreement(rules, draws).mean(axis=1), [self.observed(rule) for rule in rules])

    def _finalists(self, rule: Rule, screening: Draws) -> list[Rule]:
        """The most promising ways to tighten the rule."""
        candidates = list(self._tighter(rule))
        agrees = self.agreement([rule, *candidates], screening)
        precision = agrees[1:].mean(axis=1)
        if rule:  # few enough rows are left to try every candidate on them too
            among = self._covered(rule)
            precision = np.fmin(precision, [self.observed(each, among) for each in candidates])
        # Among equals, one that changes predictions may pay off with the next, as in an exclusive or.
        ranks = np.lexsort(((agrees[1:] != agrees[0]).sum(axis=1), precision))[::-1]
        return [candidates[rank] for rank in ranks[:_FINALISTS]]

    def _covered(self, rule: Rule, among: Array | None = None) -> Array:
        """The positions of the background rows that meet the rule."""
        rows = np.arange(len(self._agrees)) if among is None else among
        for column, interval in rule.items():
            rows = rows[interval.holds(self._engine.background[rows, column])]
        return rows

    def _widest(self, rules: list[Rule], allowed: Array) -> int:
        return max(np.flatnonzero(allowed).tolist(), key=lambda k: (-len(rules[k]), self.coverage(rules[k])))

    def _tighter(self, rule: Rule) -> Iterator[Rule]:
        players = self._players(rule)
        for player in players if len(players) >= self._max_length else self._choices:
            for choice in self._choices[player]:
                joined = rule | {column: _both(rule.get(column), new) for column, new in choice.items()}
                if joined != rule:
                    yield joined

    def _looser(self, rule: Rule) -> Iterator[Rule]:
        """Without one player, or with one end of a range removed or moved out to the next cut."""
        of_column = self._engine.players.of_column
        for player in self._players(rule):
            yield {column: interval for column, interval in rule.items() if of_column[column] != player}
        for column, (low, high) in rule.items():
            if low < high:
                cuts = self._bins[column].cuts.tolist()
                lows = (-math.inf, max((cut for cut in cuts if cut < low), default=-math.inf))
                highs = (math.inf, min((cut for cut in cuts if cut > high), default=math.inf))
                wider = {*(Interval(end, high) for end in lows), *(Interval(low, end) for end in highs)}
                yield from (rule | {column: each} for each in sorted(wider - {(low, high), Interval()}))

    def _players(self, rule: Rule) -> list[int]:
        return sorted(set(self._engine.players.of_column[list(rule)].tolist()))

    def _choices_for(self, player: int) -> list[Rule]:
        """The conditions that the row meets. A group's columns are held to their bins, all at once."""
        columns = np.flatnonzero(self._engine.players.of_column == player).tolist()
        column, bins = columns[0], self._bins[columns[0]]
        if len(columns) > 1 or not self._own_bin(column).is_range:
            return [{column: self._own_bin(column) for column in columns}]
        own = bins.rounded([self._own[column]])[0]
        # The cuts beside the row's own value serve a row whose bin straddles the boundary between classes.
        cuts = sorted({*bins.cuts.tolist(), *bins.cuts_beside(own)})
        return [
            {column: Interval(high=cut) if own <= bins.rounded(cut) else Interval(low=cut)} for cut in cuts
        ]

    def _own_bin(self, column: int) -> Interval:
        bins, own = self._bins[column], self._own[column : column + 1]
        interval = Interval(*bins.ends(own)[:, 0].tolist())
        return interval if interval.is_range else Interval(*[bins.rounded(own).item()] * 2)

    def _forced(self, column: int, interval: Interval, draws: Draws) -> Array:
        """The draws' column, in which a value that breaks the condition gives way to one that meets it."""
        if (column, interval) not in draws.forced:
            bins, cells = self._bins[column], draws.background_rows[:, column]
            inside = bins.draw(interval, draws.uniform[column]) if interval.is_range else None
            replacement = self._own[column] if inside is None else inside
            draws.forced[column, interval] = np.where(interval.holds(bins.rounded(cells)), cells, replacement)
        return draws.forced[column, interval]

    def _classes(self, samples: Array) -> Array:
        return runtime.to_host(self._verdict(self._game.predict(samples[None], self._position)[0]))


def _both(old: Interval | None, new: Interval) -> Interval:
    if old is None or not old.is_range:
        return old or new
    return Interval(max(old.low, new.low), min(old.high, new.high))
