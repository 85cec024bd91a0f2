"""A valid file round-trips, and a damaged one gives our error or still reads."""

import contextlib
import csv
import dataclasses
import io
import json
import pickle

import h5py
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tlrr_jax.errors import InputError
from tlrr_jax.readers import annotations, predictions, word_lists
from tlrr_jax.readers.annotations import benchmark_formats, own_rows
from tlrr_jax.readers.features import Features
from tlrr_jax.records import Query

times = st.integers(0, 10**6).map(lambda hundredths: hundredths / 100)
sentences = st.text("ab é开,;|\"'{[#\\", max_size=12).map(lambda text: f"x{text}y")
rows = st.lists(
    st.tuples(st.sampled_from(["007", "-a", "1e5", "é b"]), times, times, sentences),
    min_size=1,
    max_size=5,
)
SAMPLE = [("007", 1.5, 2.0, "opens, é"), ("b", 0.0, 9.0, "sits")]
damages = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=3) | st.sampled_from(
        [b'"', b",", b"\n", b"[]", b"null", b"-", b"1e999", b"{}"]
    )),
    min_size=1,
    max_size=3,
)  # fmt: skip
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


def as_queries(items):
    return [Query(f"s/{v}/{k}", v, text, ((a, b),), 9.5) for k, (v, a, b, text) in enumerate(items)]


def as_csv(items, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([own_rows.REQUIRED, *items])
    return text.getvalue().encode()


def as_workbook(items):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [own_rows.REQUIRED, *items]:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def as_activitynet(items):
    videos = {}
    for video, start, end, text in items:
        entry = videos.setdefault(video, {"duration": 9.5, "timestamps": [], "sentences": []})
        entry["timestamps"].append([start, end])
        entry["sentences"].append(text)
    return json.dumps(videos, indent=1).encode()


def as_moment_detr(items):
    queries = benchmark_formats.with_qids(as_queries(items))
    return benchmark_formats.to_moment_detr(queries).encode()


WRITERS = {
    "commas": as_csv,
    "semicolons": lambda items: as_csv(items, ";"),
    "workbook": as_workbook,
    "own rows": lambda items: own_rows.to_json_lines(as_queries(items)).encode(),
    "charades": lambda items: "".join(f"{v} {a} {b}##{s}.\n" for v, a, b, s in items).encode(),
    "activitynet": as_activitynet,
    "moment-detr": as_moment_detr,
}


def as_hdf5(file, array):
    with h5py.File(file, "w") as hdf5:
        hdf5["a"] = array


SAVERS = {"a.npy": np.save, "a.npz": np.savez, "a.h5": as_hdf5}
SAVERS["a.pkl"] = lambda file, array: pickle.dump(array, file)


def damaged(data, changes):
    for place, cut, insert in changes:
        at = int(place * len(data))
        data = data[:at] + insert + data[at + cut :]
    return data


def saved(name, array):
    file = io.BytesIO()
    SAVERS[name](file, array)
    return file.getvalue()


@pytest.mark.parametrize("form", WRITERS)
@given(items=rows)
def test_annotations_round_trip(scratch, form, items):
    if form == "charades":
        items = [(video.replace(" ", ""), *rest) for video, *rest in items]
    (scratch / "file").write_bytes(WRITERS[form](items))
    queries = annotations.read(scratch / "file")
    assert sorted((q.video, *q.spans[0], q.sentence) for q in queries) == sorted(items)


@given(rows, st.sampled_from(",;\t|"), st.lists(sentences, max_size=4))
def test_no_title_or_sentence_hides_the_delimiter(scratch, items, delimiter, title):
    above = "".join(f"{line}\n" for line in title).encode()
    (scratch / "file").write_bytes(above.replace(b'"', b"") + as_csv(items, delimiter))
    queries = annotations.read(scratch / "file")
    assert [(q.video, *q.spans[0], q.sentence) for q in queries] == items


@pytest.mark.parametrize("form", ["commas", "semicolons", "workbook"])
@given(items=rows)
def test_predicted_moments_round_trip(scratch, form, items):
    (scratch / "file").write_bytes(WRITERS[form](items))
    found = predictions.read(scratch / "file")
    read = [(each.video, *span[:2], each.sentence) for each in found for span in each.spans]
    assert sorted(read) == sorted((*item[:3], predictions.wording(item[3])) for item in items)


@pytest.mark.parametrize("form", ["commas", "workbook", "own rows"])
@given(changes=damages)
def test_damaged_predictions_and_word_lists(scratch, form, changes):
    (scratch / "file").write_bytes(damaged(WRITERS[form](SAMPLE), changes))
    with contextlib.suppress(InputError):
        assert all(np.isfinite(each.spans).all() for each in predictions.read(scratch / "file"))
    with contextlib.suppress(InputError):
        assert all(word_lists.read(scratch / "file", "verb"))


@given(rows, st.lists(st.tuples(times, times), max_size=3))
def test_our_rows_keep_ids_splits_and_every_span(scratch, items, more):
    queries = [
        dataclasses.replace(query, spans=(*query.spans, *more), split="seen")
        for query in as_queries(items)
    ]
    (scratch / "file").write_text(own_rows.to_json_lines(queries), encoding="utf-8")
    assert annotations.read(scratch / "file") == queries


@pytest.mark.parametrize("form", WRITERS)
@given(changes=damages)
def test_damaged_annotations(scratch, form, changes):
    (scratch / "file").write_bytes(damaged(WRITERS[form](SAMPLE), changes))
    with contextlib.suppress(InputError):
        for query in annotations.read(scratch / "file"):
            assert query.sentence and np.isfinite(query.spans).all()


@pytest.mark.parametrize("form", ["own rows", "moment-detr", "activitynet"])
@given(value=json_values, choice=st.integers(0, 99))
def test_json_values_of_the_wrong_type(scratch, form, value, choice):
    item = json.loads(WRITERS[form](SAMPLE[:1]))
    entry = item.get("007", item)
    entry[list(entry)[choice % len(entry)]] = value
    (scratch / "file").write_text(json.dumps(item))
    with contextlib.suppress(InputError):
        for query in annotations.read(scratch / "file"):
            assert query.sentence and np.isfinite(query.spans).all()


@pytest.mark.parametrize("name", SAVERS)
@given(array=arrays(np.int16, array_shapes(min_dims=2, max_dims=2)))
def test_features_round_trip(scratch, name, array):
    (scratch / name).write_bytes(saved(name, array))
    with Features(scratch / name) as features:
        np.testing.assert_array_equal(features.rows("a"), array)


@pytest.mark.parametrize("name", SAVERS)
@given(changes=damages)
def test_damaged_features(scratch, name, changes):
    (scratch / name).write_bytes(damaged(saved(name, np.ones((3, 4))), changes))
    with contextlib.suppress(InputError), Features(scratch / name) as features:
        assert np.isfinite(features.rows("a")).all()
