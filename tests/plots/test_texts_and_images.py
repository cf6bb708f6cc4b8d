from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib import pyplot

import gpushap
from gpushap import InputError, maskers, plots

HOSTILE = '<script>alert("good")</script> &amp; $x^$ bad\n<img src=x>'
IMAGES = np.random.default_rng(0).random((2, 8, 6, 3))


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.tokens, self.text, self._title = set(), [], "", None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._title = dict(attributes).get("title")

    def handle_data(self, data):
        self.text += data
        if self._title:
            self.tokens.append((data, self._title))


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def explained_texts():
    def model(texts):
        return np.array([[3 * ("good" in t) - ("bad" in t), 0] for t in texts])

    return gpushap.explain(model, [HOSTILE, ""], maskers.Text(), output_names=["<i>up", "flat"])


@pytest.mark.parametrize("convert", [lambda e: e, lambda e: e[0], lambda e: e[:1].to_shap()])
def test_text_stays_text(convert):
    page = Page(plots.text(convert(explained_texts()))._repr_html_())
    assert page.tags == {"div", "p", "span"} and "".join(token for token, _ in page.tokens) == HOSTILE
    assert [(token[:3], title[:2]) for token, title in page.tokens if title.strip("+0.")] == [
        ("goo", "+3"),
        ("bad", "−1"),
    ]
    assert "output <i>up: base value 0" in page.text


def test_a_texts_output_is_chosen_and_other_plots_draw_tokens(ax):
    assert "output flat" in plots.text(explained_texts(), output="flat")
    plots.bar(explained_texts()[:, :, 0].abs.mean(0), ax=ax)
    assert ax.get_yticklabels()[0].get_text() == "good"
    with pytest.raises(InputError, match="not tokens"):
        plots.text(gpushap.Explanation(np.ones((2, 2)), 0, np.ones((2, 2))))


def explained_images(**options):
    def model(images):
        return np.stack([images[:, :4].sum((1, 2, 3)), images[:, 4:].sum((1, 2, 3))], axis=1)

    return gpushap.explain(model, IMAGES, maskers.Image(0), output_names=["$top", "low"], **options)


@pytest.mark.parametrize(
    "draw",
    [
        plots.image,
        lambda e: plots.image(e.to_shap()),
        lambda e: plots.image(e.values, IMAGES, ["$top", "low"]),
        lambda e: gpushap.image_plot(
            list(np.moveaxis(e.values, (4, 3), (0, 2))),
            IMAGES.transpose(0, 3, 1, 2),
            ["$top", "low"],
            show=False,
        ),
    ],
)
def test_each_image_and_output_has_its_own_values(draw):
    e = explained_images()
    grid = draw(e)
    assert [ax.get_title() for ax in grid[1]] == ["", "$top", "low"]
    np.testing.assert_allclose(grid[1, 2].images[1].get_array(), e.values[1, ..., 1].sum(axis=2), atol=1e-6)
    np.testing.assert_allclose(grid[1, 0].images[0].get_array(), IMAGES[1])
    grid[0, 0].figure.canvas.draw()


def test_ranked_outputs_and_single_images():
    e = explained_images(ranked_outputs=1)
    assert [line[1].get_title() for line in plots.image(e)] == [e[row].output_names[0] for row in range(2)]
    assert plots.image(explained_images()[0], output="low", true_labels=["cat"]).shape == (1, 2)
    with pytest.raises(InputError, match="do not belong"):
        plots.image(e.values, IMAGES[:, :4])
