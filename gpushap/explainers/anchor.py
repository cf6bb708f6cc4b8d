"""Anchors: for each row, a short rule under which the model almost always predicts the row's class."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from gpushap.coalitions.engine import Game
from gpushap.coalitions.intervals import Features, find_bins
from gpushap.coalitions.rules import Rule, RuleSearch
from gpushap.coalitions.subgame import random_stream
from gpushap.coalitions.verdicts import find_verdict
from gpushap.errors import InputError
from gpushap.explainers.coalition import table_engine
from gpushap.results.anchors import Anchor, Anchors, Condition
from gpushap.runtime.memory import require_memory
from gpushap.runtime.progress import progress_bar
from gpushap.validation import real_number, whole_number
from gpushap_kernels.cuda import runtime

# Each attempt aims that share of the way from the threshold to 1, since a search flatters what it finds.
_AIMS = (0.3, 0.55, 0.8, 1.0)


class AnchorExplainer:
    """After Ribeiro, Singh and Guestrin (2018). A rule has conditions on at most `max_length` features.

    Its precision is the share of background rows that get the row's class, once their values that break the
    rule are replaced by background values that meet it. A rule is accepted when `nsamples` draws, which the
    search has not seen, show with that `confidence` that its precision is at least `threshold`, and the
    background rows that meet the rule as they are do not fall short of that.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        feature_names: Sequence[str] | None = None,
        *,
        threshold: float = 0.95,
        confidence: float = 0.95,
        max_length: int = 6,
        nsamples: int = 4000,
        bins: int = 10,
        categorical_features: Features | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        random_stream(seed)
        if options.get("model_output", "auto") != "auto":
            raise InputError('an anchor explains the predicted class, so its only model_output is "auto"')
        self._threshold = real_number("threshold", threshold, 0, 1)
        self._confidence = real_number("confidence", confidence, 0, 1)
        self._risk = (1 - self._confidence) / len(_AIMS)  # of each attempt
        fewest = math.ceil(math.log(self._risk) / math.log(self._threshold))  # if every draw agrees
        self._nsamples = whole_number("at this threshold and confidence, nsamples", nsamples, max(fewest, 4))
        self._max_length, self._seed = whole_number("max_length", max_length, 1), seed
        self._engine = engine = table_engine(model, data, feature_names, options)
        require_memory((4, self._nsamples, len(engine.names)), np.dtype(float), "lower nsamples")
        self.settings = engine.settings
        self._bins = find_bins(engine, whole_number("bins", bins, 2), categorical_features)
        outputs = engine.evaluator.predict(engine.background[:, engine.columns.column_of])
        self._verdict = find_verdict(model, engine, outputs)
        self._background_classes = self._verdict(outputs)

    def __call__(self, X: Any, *, first_row: int = 0) -> Anchors | Anchor:
        """An anchor for each row of a table, or just one for a single row."""
        game, found = self._engine.game(X, first_row), []
        with progress_bar(len(game.rows), self.settings.progress) as advance:
            for row in range(len(game.rows)):
                found.append(self._anchor(game, row))
                advance(1)
        return found[0] if game.table.single else Anchors(found)

    def _anchor(self, game: Game, row: int) -> Anchor:
        search = RuleSearch(game, row, self._bins, self._verdict, self._background_classes, self._max_length)
        rng = random_stream(self._seed, game.first_row + row)
        rule: Rule = {}
        for aim in _AIMS:
            goal, draws = 1 - (1 - aim) * (1 - self._threshold), search.draw(self._nsamples // 4, rng)
            rule, reached = search.grown(rule, goal, draws)
            rule = search.loosened(rule, min(goal, reached), draws)
            fresh = search.draw(self._nsamples, rng)
            agreeing = int(search.agreement([rule], fresh).sum())
            bound = _lower_bound(agreeing, self._nsamples, self._risk)
            if bound >= self._threshold or reached < goal:
                break
        prefixes = [dict(list(rule.items())[: length + 1]) for length in range(len(rule))]
        precisions = search.agreement(prefixes, fresh).mean(axis=1).tolist()
        observed = search.observed(rule)
        return Anchor(
            row=game.first_row + row,
            conditions=tuple(
                _condition(game, row, prefix, precision, search.coverage(prefix))
                for prefix, precision in zip(prefixes, precisions, strict=True)
            ),
            predicted=self._verdict.name(search.predicted),
            precision=agreeing / self._nsamples,
            lower_bound=bound,
            confidence=self._confidence,
            converged=bound >= self._threshold and not observed < self._threshold,
            coverage=search.coverage(rule),
            observed_precision=observed,
            base_precision=search.observed({}),
        )


def _condition(game: Game, row: int, rule: Rule, precision: float, coverage: float) -> Condition:
    """The rule's last one, with the row's cell as the user passed it."""
    column, interval = next(reversed(rule.items()))
    engine, inputs = game.engine, game.table.inputs
    place = int(game.columns.column_of[engine.order[column]])
    if isinstance(inputs, pd.DataFrame):
        value = inputs.iloc[row, place]
    else:
        value = (
            inputs.tocsr()[row, place] if hasattr(inputs, "tocsr") else runtime.to_host(inputs[row])[place]
        )
    low, high = interval if interval.is_range else (None, None)
    return Condition(game.columns.names[place], value, low, high, precision, coverage)


def _lower_bound(agreeing: int, draws: int, risk: float) -> float:
    """Clopper and Pearson's exact bound."""
    return float(betaincinv(agreeing, draws - agreeing + 1, risk)) if agreeing else 0.0
