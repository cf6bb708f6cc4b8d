import numpy as np
import pytest

from gpushap import InputError
from tests.integrations.samples import BACKGROUND, ROWS, fitted
from tests.oracles import all_coalitions, assert_close, interaction_values, marginal_worth, shapley_values

shapiq = pytest.importorskip("shapiq")
from gpushap.integrations.shapiq import MarginalGame  # noqa: E402


@pytest.mark.parametrize("library", ["forest", "neighbours"])
def test_worths_are_the_models_mean_outputs(library, device):
    model = fitted(library, "multiclass")
    worth = marginal_worth(model.predict_proba, ROWS[:1], BACKGROUND)[0, :, 2]
    for normalize in True, False:
        game = MarginalGame(model, BACKGROUND, ROWS.iloc[0], output=2, normalize=normalize, device=device)
        assert_close(game(all_coalitions(5)), worth - normalize * worth[0], 1e-10)
    assert_close(game([("a", "c")]), worth[[0b101]], 1e-10)


def test_shapiq_computes_values_and_interactions_from_it():
    model = fitted("forest")
    game, worth = (
        MarginalGame(model, BACKGROUND, ROWS[:1]),
        marginal_worth(model.predict, ROWS[:1], BACKGROUND),
    )
    values = shapiq.KernelSHAP(n=5).approximate(32, game)
    assert_close(values.get_n_order_values(1), shapley_values(worth)[0], 1e-6)
    pairs = shapiq.ExactComputer(game=game, n_players=5)("SII", order=2)
    assert pairs[1, 2] == pytest.approx(2 * interaction_values(worth)[0, 1, 2])


def test_groups_are_players():
    model = fitted("forest")
    game = MarginalGame(model, BACKGROUND, ROWS[:1], groups={"ab": ["a", "b"]}, normalize=False)
    worth = marginal_worth(model.predict, ROWS[:1], BACKGROUND, player_of_column=np.array([0, 0, 1, 2, 3]))
    assert_close(game(all_coalitions(4)), worth[0], 1e-10)


def test_the_row_and_the_output_must_be_single():
    with pytest.raises(InputError, match="one row, but 6"):
        MarginalGame(fitted("forest"), BACKGROUND, ROWS)
    with pytest.raises(InputError, match="choose one with `output`"):
        MarginalGame(fitted("forest", "binary"), BACKGROUND, ROWS[:1])
