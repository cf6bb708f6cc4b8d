import numpy as np
import pytest

from gpushap.plots import wording


def test_long_names_keep_the_words_that_tell_them_apart():
    names = [f"customer_balance_over_{days}_days_after_all_fees" for days in (7, 30)] + ["ageInYears"]
    assert wording.short_names(names, 22) == ["customer…7…fees", "customer…30…fees", "ageInYears"]
    assert wording.short_names(names, 22, chosen=[1]) == ["customer…30…fees"]


@pytest.mark.parametrize("seed", range(10))
def test_short_names_are_distinct_printable_and_short(seed):
    rng = np.random.default_rng(seed)
    names = {"".join(rng.choice(list("aaaaaaB_ 1é\n$"), rng.integers(0, 60))) for _ in range(50)}
    texts = wording.short_names([*sorted(names), "x" * 900 + "a" + "x" * 900, "x" * 1801], 12)
    assert len(set(texts)) == len(texts)
    assert all(text.isprintable() and len(text) <= 12 + len(" [50]") for text in texts)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (-1.234, "−1.23"), (12345.6, "12,346"), (0.0012, "0.00120"), (3e-9, "3.00e−09")],
)
def test_numbers_have_three_digits(value, text):
    assert wording.number(value) == text


@pytest.mark.parametrize(
    ("value", "step", "text"), [(1e6 + 0.5, 0.5, "1,000,000.500"), (7.52, 476, "7.5"), (-1e-9, 1, "0.000")]
)
def test_a_level_shows_its_steps(value, step, text):
    assert wording.level(value, step) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [(np.float32(0.1), "0.1"), (2013, "2013"), (123456.7, "123457"), (True, "True"), (np.inf, "inf")],
)
def test_cells_read_as_they_were_typed(value, text):
    assert wording.cell_text(value) == text


def test_a_number_that_rounds_up_keeps_three_digits():
    assert [wording.number(value) for value in (0.99999, 99.97, 0.9994)] == ["1.00", "100", "0.999"]
