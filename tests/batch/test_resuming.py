"""A job keeps the parts that are sound, and makes the others again."""

import numpy as np
import pytest

import gpushap
from gpushap import InputError
from tests.batch import shop

TABLE = shop.table(60)


@pytest.fixture
def run(tmp_path):
    def run(table=TABLE, folder="out", **options):
        table.to_csv(tmp_path / "rows.csv", index=False)
        gpushap.explain_file(
            shop.forest(),
            tmp_path / "rows.csv",
            tmp_path / folder,
            device="cpu",
            part_rows=10,
            keep="id",
            **options,
        )
        return tmp_path / folder

    return run


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.parquet")}


def stop(folder):
    """As if it had stopped before its last part."""
    manifest = folder / "_manifest.json"
    manifest.write_text(manifest.read_text().replace('"complete": true', '"complete": false'))
    (folder / "part-00000005.parquet").unlink()
    return stamps(folder)


HARM = {
    "cut short": lambda content: content[:100],
    "emptied": lambda content: b"",
    "one bit": lambda content: content[:300] + bytes([content[300] ^ 1]) + content[301:],
}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("name", ["part-00000002.parquet", "_details/part-00000002.arrow"])
def test_a_finished_job_makes_a_damaged_part_again(name, harm, run, caplog):
    whole = shop.files_of(folder := run())
    before = stamps(folder)
    (folder / name).write_bytes(HARM[harm]((folder / name).read_bytes()))
    assert shop.files_of(run()) == whole and "00000002.parquet is damaged" in caplog.text
    assert {name for name, stamp in stamps(folder).items() if stamp != before[name]} == {
        "part-00000002.parquet"
    }


def test_a_part_without_a_receipt_is_checked_by_reading_it(run):
    whole = shop.files_of(folder := run())
    for receipt in folder.glob("_details/receipt-*"):
        receipt.unlink()
    (folder / "part-00000001.parquet").write_bytes(b"PAR1")
    before = stamps(folder)
    assert shop.files_of(run()) == whole
    assert sum(stamp != before[name] for name, stamp in stamps(folder).items()) == 1


MENDED = {  # the table, and the parts that it leaves as they were
    "a late cell": (TABLE.assign(age=TABLE.age.mask(TABLE.index == 55, 3)), [0, 1, 2, 3, 4]),
    "an early cell too": (TABLE.assign(age=TABLE.age.mask(TABLE.index == 12, 3)), [0, 2, 3, 4]),
    "a kept cell": (TABLE.replace({"id": {"00031": "31"}}), [0, 1, 2, 4]),
    "a row removed": (TABLE.drop(25), [0, 1]),
    "most rows removed": (TABLE[:15], [0]),
}


@pytest.mark.parametrize("change", MENDED)
def test_mended_data_keeps_the_parts_whose_rows_are_the_same(change, run):
    (table, kept), before = MENDED[change], stop(run())
    folder = run(table)
    assert shop.files_of(folder) == shop.files_of(run(table, "fresh"))
    assert [
        int(name[5:13]) for name, stamp in sorted(stamps(folder).items()) if stamp == before.get(name)
    ] == kept
    np.testing.assert_allclose(gpushap.load(folder).values, shop.contributions(table)[:, :-1], atol=1e-4)


def test_wholly_other_data_is_refused_and_the_parts_stay(run):
    before = stop(folder := run())
    with pytest.raises(InputError, match="the data has changed"):
        run(TABLE[::-1])
    assert stamps(folder) == before
