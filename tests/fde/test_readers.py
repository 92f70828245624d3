"""One table, saved in many ways, and files that must not be trusted."""

import gzip
import io
import pickle
import zipfile

import h5py
import numpy as np
import polars as pl
import pytest
import xlsxwriter

from fde import limits
from fde.errors import FdeError
from tests.logs import read

TABLE = pl.DataFrame(
    {
        "episode": [1, 1, 1, 2, 2],
        "step": [0, 1, 2, 0, 1],
        "state": [75, 100, 125, 0, 25],
        "action": ["keep", "keep", "replace, fast", "keep", "keep"],
        "reward": [-1.5, -2.25, -9800.5, 0.125, -1.0],
        "terminated": [False, False, True, False, True],
    }
)
CSV = TABLE.write_csv()


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(sheets=("log",)):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for name in sheets:
            book.add_worksheet(name).write("A1", "Fleet report")
            TABLE.write_excel(book, name, position="B3")
    return file.getvalue()


def arrays(**changes):
    columns = {name: TABLE[name].to_list() for name in TABLE.columns} | changes
    return saved(lambda file: np.savez(file, **columns))


SPELLINGS = {
    "byte-order mark": "\ufeff" + CSV,
    "windows line ends": CSV.replace("\n", "\r\n"),
    "old mac line ends": CSV.replace("\n", "\r"),
    "tabs": TABLE.write_csv(separator="\t"),
    "decimal commas": TABLE.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": TABLE.write_csv(decimal_comma=True),
    "thousands": CSV.replace("-9800.5", '"-9,800.5"'),
    "accounting": CSV.replace("-9800.5", '"($9,800.50)"').replace("-1.5", "1.5-"),
    "all quoted": TABLE.write_csv(quote_style="always"),
    "title": "Fleet report\nExported,2024-01-01,,,,\n\n" + CSV,
    "empty rows": CSV.replace("\n2,0", "\n,,,,,\n\n2,0") + "\n\n",
    "header in capitals": CSV.replace("episode,step,state", " Episode , STEP,State "),
    "index column": TABLE.with_row_index("index").write_csv().removeprefix("index"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "whole numbers with a point": TABLE.cast({pl.Int64: pl.Float64}).write_csv(),
    "other flags": CSV.replace("true", "YES").replace("false", "no"),
    "only true flags": CSV.replace("false", ""),
    "shuffled": TABLE.sample(fraction=1, shuffle=True, seed=1).write_csv(),
    "two files joined": TABLE[:3].write_csv() + TABLE[3:].write_csv(),
    "gzip": gzip.compress(CSV.encode()),
    "zip": zipped(**{"log.csv": CSV, "__MACOSX/._log.csv": "x"}),
    "parquet": saved(TABLE.write_parquet),
    "parquet with categories": saved(
        TABLE.cast({"action": pl.Categorical, "reward": pl.Decimal(9, 3)}).write_parquet
    ),
    "json lines": TABLE.write_ndjson(),
    "json": TABLE.write_json(),
    "nested json": TABLE.with_columns(state=pl.struct(band="state")).write_ndjson(),
    "xlsx": workbook(),
    "npz": arrays(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_files_transitions(name):
    log = read(SPELLINGS[name])
    assert log.observations.ravel().tolist() == TABLE["state"].to_list()
    assert [log.summary.action_space.labels[action] for action in log.actions] == TABLE["action"].to_list()
    assert log.rewards.ravel().tolist() == TABLE["reward"].to_list()
    assert log.next_index.tolist() == [1, 2, -1, 4, -1]


def test_a_message_counts_rows_as_the_users_editor_does():
    with pytest.raises(FdeError, match="'reward', row 7"):
        read("Title\n\n" + CSV.replace("\n1,2", "\n\n1,2").replace("-9800.5", ""))


def hdf5(change):
    with h5py.File(file := io.BytesIO(), "w") as log:
        log["actions"] = log["rewards"] = np.zeros(3)
        change(log)
    return file.getvalue()


def virtual(log):
    layout = h5py.VirtualLayout((3,), "f")
    layout[:] = h5py.VirtualSource("other.h5", "x", (3,))
    log.create_virtual_dataset("observations", layout)


def huge_npz():
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    return zipped(**{"observations.npy": header.getvalue()})


FAULTS = {
    "empty": (b"", "empty_file"),
    "blank": (b"\n\n", "empty_file"),
    "header only": (CSV.partition("\n")[0], "empty_file"),
    "cut csv": (CSV[:-12], "missing_value|invalid_value"),
    "cut parquet": (SPELLINGS["parquet"][:-20], "unreadable_file"),
    "cut npz": (SPELLINGS["npz"][:-40], "unreadable_file"),
    "cut gzip": (SPELLINGS["gzip"][:-20], "unreadable_file"),
    "cut json": (SPELLINGS["json lines"][:-20], "unreadable_file"),
    "cut hdf5": (hdf5(lambda log: None)[:-200], "unreadable_file"),
    "too many cells": (CSV.replace('"', ""), "unreadable_file"),
    "utf-16": (CSV.encode("utf-16"), "unreadable_file"),
    "repeated name": (CSV.replace("step", "state"), "ambiguous_file"),
    "two sheets": (workbook(["a", "b"]), "ambiguous_file"),
    "two logs": (zipped(a=CSV, b=CSV), "ambiguous_file"),
    "uneven arrays": (arrays(rewards=[1, 2]), "wrong_shape"),
    "pickle": (pickle.dumps(TABLE.to_dicts()), "pickle_refused"),
    "pickled array": (arrays(state=np.array([{}] * 5)), "pickle_refused"),
    "torch.save": (zipped(**{"log/data.pkl": b"x"}), "pickle_refused"),
    "huge npz": (huge_npz(), "limit_exceeded"),
    "huge hdf5": (
        hdf5(lambda log: log.create_dataset("observations", (10**12,), "f8", chunks=(10,))),
        "limit_exceeded",
    ),
    "endless groups": (hdf5(lambda log: log.__setitem__("a/loop", log.create_group("a"))), "limit_exceeded"),
    "external link": (
        hdf5(lambda log: log.__setitem__("observations", h5py.ExternalLink("other.h5", "x"))),
        "unsafe_file",
    ),
    "external storage": (
        hdf5(lambda log: log.create_dataset("observations", (3,), "f", external=[("other", 0, 12)])),
        "unsafe_file",
    ),
    "virtual dataset": (hdf5(virtual), "unsafe_file"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_file_is_refused(name):
    content, codes = FAULTS[name]
    with pytest.raises(FdeError) as refusal:
        read(content)
    assert refusal.value.code in codes.split("|")


@pytest.mark.parametrize(
    "packed", [gzip.compress(b"0" * 10**5), zipped(log="0" * 10**5)], ids=["gzip", "zip"]
)
def test_unpacking_stops_at_the_limit(monkeypatch, packed):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10**4)
    with pytest.raises(FdeError, match="unpacked bytes"):
        read(packed)


@pytest.mark.parametrize(
    ("last", "states", "endings"),
    [('"state": [1, 2], "terminated": true', [1, 2], 1), ('"state": [0.5, 2]', [0.5, 2], 0)],
    ids=["a new key", "a first fraction"],
)
def test_json_that_changes_far_down_is_read_whole(last, states, endings):
    log = read(
        '{"action": 0, "reward": 1, "state": [1, 2]}\n' * 500 + f'{{"action": 0, "reward": 1, {last}}}\n'
    )
    assert (log.observations[-1].tolist(), log.summary.terminations) == (states, endings)
