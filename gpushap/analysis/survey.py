"""One pass over a result of any size, which gathers all that the plots and the report draw."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpushap.analysis.blocks import Output, Result, blocks, has_interactions, one_output, plain
from gpushap.analysis.importance import AbsoluteSums
from gpushap.analysis.pair_sums import PairSums
from gpushap.analysis.shortlist import Shortlist, lottery
from gpushap.results.explanation import Explanation
from gpushap.runtime.arrays import on_host
from gpushap.validation import whole_number
from gpushap_kernels.arrays import Array

_SAMPLE_CELLS = 2**23  # a very wide result gets a smaller sample


@dataclass(frozen=True, eq=False)
class Survey:
    """All but `sample` rest on every row, and all but `by_output` are of one output."""

    n_rows: int
    by_output: pd.Series | pd.DataFrame  # as `importance` returns it
    ranking: pd.Series
    sample: Explanation  # in random order, so that its first rows are a uniform sample too
    places: Array  # where each row of the sample stands in the result
    highest: Explanation  # the row with the highest output
    lowest: Explanation
    pairs: PairSums | None  # None unless they were asked for and the result has interactions
    unconverged: int | None  # rows that fell short of a tolerance; None if none was asked for

    def leading(self, count: int) -> list[int]:
        """The positions of the most important features."""
        place = {name: j for j, name in enumerate(self.sample.feature_names)}
        return [place[name] for name in self.ranking.index[:count]]


def survey(result: Result | Survey, output: Output, max_rows: int, *, pairs: bool = False) -> Survey:
    """A Survey passes through, so that the report reads its folder once for all its plots."""
    whole_number("max_rows", max_rows)
    if isinstance(result, Survey):
        return result
    stream = blocks(result)
    first = next(stream)
    chosen = one_output(first, output)
    sample = Shortlist(min(max_rows, max(_SAMPLE_CELLS // len(first.feature_names), 1)))
    highest, lowest, sums = Shortlist(1), Shortlist(1), AbsoluteSums()
    pair_sums = PairSums(chosen) if pairs and has_interactions(first) else None
    unconverged = 0
    for block in itertools.chain([first], stream):
        if pair_sums is not None:
            pair_sums.add(one_output(block, output))
        if block.converged is not None:
            unconverged += len(block) - int(
                on_host(block.converged).reshape(len(block), -1).all(axis=1).sum()
            )
        block = plain(block)
        keys = lottery(np.arange(sums.n_rows, sums.n_rows + len(block)))
        sums.add(block)
        block = one_output(block, output)
        sample.add(block, keys)
        totals = np.nan_to_num(block.base_values) + block._total
        highest.add(block, -totals)
        lowest.add(block, totals)
    ranking = by_output = sums.ranking()
    if isinstance(by_output, pd.DataFrame):
        ranking = by_output[(chosen.output_names or [])[0]].sort_values(ascending=False, kind="stable")
    return Survey(
        sums.n_rows,
        by_output,
        ranking,
        sample.rows(),
        sample.places(),
        highest.rows(),
        lowest.rows(),
        pair_sums,
        None if first.converged is None else unconverged,
    )


def outputs_of(rows: Explanation) -> Array:
    """The predictions, for plain rows of one output."""
    return rows.base_values + rows._total
