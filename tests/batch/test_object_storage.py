"""Jobs on a real S3 server, which is moto's, on this machine's loopback."""

import contextlib
import socket
import subprocess
import sys
import time
import uuid

import numpy as np
import pandas as pd
import pytest
from pyarrow import fs

import gpushap
from gpushap import InputError, ModelError
from gpushap.results.folder import Folder
from gpushap.results.loading import iter_parts
from gpushap.runtime.storage import locate
from tests.batch import shop

pytest.importorskip("moto")
TABLE = shop.table()


@pytest.fixture(scope="module")
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
        server.kill()


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    """Its address. It holds a model, a CSV file and a partitioned folder."""
    settings = {
        "ACCESS_KEY_ID": "key",
        "SECRET_ACCESS_KEY": "hush",
        "ENDPOINT_URL": endpoint,
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.chdir(tmp_path)
    name, store = uuid.uuid4().hex, fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    store.create_dir(name)
    shop.booster().save_model("model.json")
    fs.copy_files("model.json", f"{name}/model.json", destination_filesystem=store)
    with store.open_output_stream(f"{name}/all rows.csv.gz") as file:
        file.write(TABLE.to_csv(index=False).encode())
    TABLE.assign(half=TABLE.index // 25).to_parquet(
        f"{name}/table", filesystem=store, partition_cols=["half"]
    )
    return f"s3://{name}"


def run(bucket, data="table", out="out", model=None, **options):
    return gpushap.explain_file(
        model or shop.forest(), f"{bucket}/{data}", f"{bucket}/{out}", device="cpu", part_rows=10, **options
    )


def assert_right(address):
    np.testing.assert_allclose(gpushap.load(address).values, shop.contributions(TABLE)[:, :-1], atol=1e-4)


@pytest.mark.parametrize("data", ["all rows.csv.gz", "table", "table/", "table/half=?/*.parquet"])
def test_the_model_the_data_and_the_result_may_all_be_objects(bucket, data, tmp_path):
    assert run(bucket, data, model=f"{bucket}/model.json") == 50
    assert_right(f"{bucket}/out")
    place = locate(f"{bucket}/out")
    assert len(pd.read_parquet(place.path, filesystem=place.system)) == 50
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_a_result_is_saved_and_reported_on_there(bucket):
    gpushap.explain(shop.forest(), TABLE[shop.FEATURES]).save(f"{bucket}/saved")
    assert_right(f"{bucket}/saved")
    assert "unit price" in gpushap.write_report(f"{bucket}/saved", "page.html").read_text(encoding="utf-8")


def test_a_stopped_job_resumes_and_a_damaged_object_is_made_again(bucket, monkeypatch):
    write, written = Folder.write_part, []

    def noting(folder, number, *rest):
        written.append(number)
        if written == [0, 1, 2, 3]:
            raise ConnectionError("the network is down")
        return write(folder, number, *rest)

    monkeypatch.setattr(Folder, "write_part", noting)
    with pytest.raises(ConnectionError):
        run(bucket)
    with pytest.raises(InputError, match="unfinished, with 30 rows"):
        gpushap.load(f"{bucket}/out")
    Folder(f"{bucket}/out").part_path(1).write(b"half an upload")
    assert run(bucket) == run(bucket) == 50 and written[4:] == [1, 3, 4]
    assert_right(f"{bucket}/out")


def test_two_jobs_in_one_folder_never_mix(bucket, monkeypatch):
    """The second starts and ends just after the first has found the folder to be its own."""
    write = Folder.write_part

    def overtaken(*arguments):
        monkeypatch.setattr(Folder, "write_part", write)
        run(bucket, precision="float64")
        return write(*arguments)

    monkeypatch.setattr(Folder, "write_part", overtaken)
    with pytest.raises(InputError, match="another job is writing"):
        run(bucket)
    run(bucket, precision="float64")
    assert {part.values.dtype.name for part in iter_parts(f"{bucket}/out")} == {"float64"}


def test_what_is_not_there_is_named(bucket):
    with pytest.raises(InputError, match=f"no file or folder {bucket}/nothing"):
        run(bucket, "nothing")
    with pytest.raises(ModelError, match=f"{bucket}/nothing: there is no such file"):
        run(bucket, model=f"{bucket}/nothing")
    with pytest.raises(InputError, match="lies within"):
        run(bucket, out="table/out")


def test_a_secret_in_an_address_is_never_stored(bucket):
    run(bucket.replace("s3://", "s3://key:hush@"))
    manifest = (locate(bucket) / "out" / "_manifest.json").read().to_pybytes().decode()
    assert f"{bucket}/table" in manifest and "hush" not in manifest


@pytest.mark.parametrize(
    ("address", "kind", "path"),
    [
        ("gs://anonymous@lake/a b/*.csv", "gcs", "lake/a b/*.csv"),
        ("abfs://lake@account.dfs.core.windows.net/a?credential_kind=anonymous", "abfs", "lake/a"),
        ("file:///data/a", "local", "/data/a"),
    ],
)
def test_an_address_chooses_its_file_system(address, kind, path):
    place = locate(address)
    assert (place.system.type_name, place.path) == (kind, path)


@pytest.mark.parametrize("address", ["hdfs2://lake/out", "hdfs2:/lake/out"])
def test_an_unknown_scheme_is_never_a_local_folder(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="unknown scheme 'hdfs2'"):
        gpushap.explain(shop.forest(), TABLE[shop.FEATURES]).save(address)
    assert not list(tmp_path.iterdir())


def test_workers_read_and_write_objects_themselves(bucket, monkeypatch):
    run(bucket, out="here")
    monkeypatch.delattr(Folder, "write_part")  # in the client alone
    assert run(bucket, workers=1) == len(TABLE)
    for number in range(5):
        ours, theirs = (Folder(f"{bucket}/{out}").part_path(number).read() for out in ("out", "here"))
        assert ours == theirs
