import numpy as np
import pytest
from matplotlib.figure import Figure

import gpushap
from gpushap import InputError, plots
from tests.explainers.shop import customers, score

BACKGROUND, ROWS = customers(200), customers(2, seed=1).assign(plan="$gold$", spend=np.nan, age=79)


def both(X):
    return np.stack([score(X), X["age"] / 10], axis=1)


def drawn(plot, *arguments, **options):
    """The axes, and the text of their lines."""
    ax = plot(*arguments, ax=Figure((8, 5), layout="constrained").subplots(), **options)
    ax.figure.draw_without_rendering()
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    return ax, [label.get_text() for label in ax.get_yticklabels()]


def test_lime_names_each_bin_and_states_the_fit():
    e = gpushap.LimeExplainer(both, BACKGROUND, num_features=2)(ROWS)
    ax, texts = drawn(plots.lime, e[0], output=0)
    assert texts == ["plan = $gold$", "spend (no value)"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([3, -2])
    assert ax.get_title("right").startswith("R² 1.00; the line gives 1.00 and the model 1.00")
    assert drawn(plots.lime, e[:1, :, 1], 1)[1] == [f"age > {e.diagnostics['low'][0, 0]:g}"]


def test_break_down_keeps_the_order_of_the_steps(tmp_path):
    gpushap.BreakDownExplainer(both, BACKGROUND)(ROWS).save(tmp_path / "steps")
    e = gpushap.load(tmp_path / "steps")
    ax, texts = drawn(plots.break_down, e[0], 3, output=0)
    assert texts == ["base value", "plan = $gold$", "spend (no value)", "2 later steps", "prediction"]
    assert ax.patches[0].get_x() == pytest.approx(score(BACKGROUND).mean())
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == pytest.approx(1)
    assert drawn(plots.break_down, e[0], output=1)[1][1] == "age = 79"


def test_an_anchor_shows_precision_and_coverage_by_condition():
    anchors = gpushap.AnchorExplainer(lambda X: X["plan"] == "$gold$", BACKGROUND)(ROWS)
    ax, texts = drawn(plots.anchor, anchors[0])
    share = np.mean(BACKGROUND["plan"] == "$gold$")
    assert texts == ["no condition", "IF plan = $gold$"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([share, 1, 1, share])
    with pytest.raises(InputError, match="expected one anchor"):
        plots.anchor(anchors)


def test_the_wrong_result_is_refused():
    e = gpushap.BreakDownExplainer(both, BACKGROUND)(ROWS)
    with pytest.raises(InputError, match="LimeExplainer"):
        plots.lime(e[0], output=0)
    with pytest.raises(InputError, match="of one row"):
        plots.break_down(e)
    with pytest.raises(InputError, match="choose one with output="):
        plots.break_down(e[0])
