import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax import cli
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import novelty, splitting
from tlrr_jax.data_prep.ingest import load_corpus
from tlrr_jax.data_prep.novelty import NOUN, VERB, WordRule
from tlrr_jax.readers import annotations
from tlrr_jax.records import Query

SENTENCES = [
    ("a", "a person opens the door"),
    ("b", "a person opens the door"),
    ("b", "a person washes a plate"),
    ("c", "a person opens the window"),
    ("d", "a person is opening the doors"),
]
videos = st.sampled_from(["a", "b", "c", "d", "e_0.0_9.0", "e_9.0_18.0", "f", "g"])
corpora = st.lists(st.tuples(videos, st.text("uvwUVW", max_size=3)), min_size=1, max_size=30)


def make(pairs):
    return [Query(f"s/{v}/{k}", v, text, ((0, 1),)) for k, (v, text) in enumerate(pairs)]


def tags(queries):
    """Each letter is a word, and capitals are verbs."""
    return {
        query.sentence: [(c.lower(), VERB if c.isupper() else NOUN) for c in query.sentence]
        for query in queries
    }


@given(corpora, corpora, st.sampled_from([None, 2]))
def test_wrong_rows_follow_their_recording_and_move_no_other(pairs, wrong_pairs, labels):
    right, data = make([("x", "u"), ("y", "u"), *pairs]), DataConfig(labels=labels)
    wrong = [dataclasses.replace(query, correct=False) for query in make(wrong_pairs)]
    split, followed = splitting.right_and_wrong(splitting.assign(wrong + right, data, 0))
    assert split == splitting.assign(right, data, 0)
    expected = dict.fromkeys(query.recording for query in right)
    expected |= {query.recording: query.split for query in split}
    assert [(query.id, query.split) for query in followed] == [
        (query.id, name) for query in wrong if (name := expected.get(query.recording, "train"))
    ]


def test_wrong_rows_never_teach_an_unseen_event():
    right = make([("a", "u"), ("b", "v")])
    split = splitting.by_novelty(right, ["seen", "unseen"])
    wrong = make([("a", "v"), ("c", "v"), ("c", "u")])
    assert [(q.video, q.sentence) for q in splitting.follow(wrong, split, right)] == [("c", "u")]


@pytest.fixture
def moments(tmp_path):
    path = tmp_path / "moments.txt"
    path.write_text("".join(f"{v} {k} 9##{text}.\n" for k, (v, text) in enumerate(SENTENCES)))
    return path


@pytest.mark.parametrize(
    ("strict", "expected"),
    [
        (False, {"Unp": "train", "U": "seen", "Xy": "unseen", "N": "unseen", "p": "unseen"}),
        (True, {"Unp": "train", "U": "seen", "Xy": "unseen"}),
    ],
)
def test_the_word_rule_by_hand(strict, expected):
    queries = make([("a", "Unp"), ("a", "Uy"), ("b", "U"), ("b", "Xy"), ("c", "N"), ("d", "p")])
    rule = WordRule(frozenset("u"), frozenset("n"), frozenset("p"), strict)
    assert {q.sentence: q.split for q in rule.split(queries, tags(queries))} == expected


def test_a_count_takes_the_first_words_not_the_most_frequent():
    queries = make([("a", "pxU"), ("a", "yzzz")])
    assert novelty.first_lemmas(queries, tags(queries), NOUN, 2, {"p"}) == ["x", "y"]


@given(corpora, st.booleans())
def test_the_word_rule_never_leaks(pairs, strict):
    queries = make(pairs)
    split = WordRule(frozenset("u"), frozenset("v"), strict=strict).split(queries, tags(queries))
    assert not splitting.leaked_recordings(split)
    for query in split:
        if query.split == "unseen":
            assert set(query.sentence).isdisjoint("UuVv" if strict else "Uv")
        else:
            assert set(query.sentence) <= set("Uv")


@given(corpora, st.integers(0, 9))
def test_held_out_words_never_reach_training(pairs, seed):
    queries = make([*pairs, ("a", "u"), ("b", "v")])
    labels = [set(query.sentence) for query in queries]
    folds = splitting.label_folds(labels, 2, seed)
    assert sorted([*folds[0], *folds[1]]) == sorted(set().union(*labels))
    for held in folds:
        split = splitting.hold_out_labels(queries, labels, held, seed)
        assert not splitting.leaked_recordings(split)
        assert any(query.split == "unseen" for query in split)
        assert all((q.split == "unseen") == bool(held & set(q.sentence)) for q in split)


@given(corpora, st.integers(0, 9))
def test_folds_test_each_recording_once_in_any_row_order(pairs, seed):
    queries = make([*pairs, ("a", ""), ("b", ""), ("c", "")])
    folds = [splitting.fold(queries, k, 3, seed) for k in range(3)]
    tested = [{q.recording for q in fold if q.split == "test"} for fold in folds]
    assert sum(map(len, tested)) == len({query.recording for query in queries})
    assert not any(map(splitting.leaked_recordings, folds))
    assert splitting.fold(queries[::-1], 0, 3, seed)[::-1] == folds[0]


def test_split_by_word_lists(moments, tmp_path, tagger, capsys):
    (tmp_path / "verbs.txt").write_text("open\n")
    out = tmp_path / "split.jsonl"
    flags = ["--verbs", str(tmp_path / "verbs.txt"), "--nouns", "1", "--tagger", tagger]
    assert cli.main(["split", str(moments), *flags, "--out", str(out)]) == 0
    assert [(query.id, query.split) for query in annotations.read(out)] == [
        ("moments/a/0", "train"),
        ("moments/b/0", "seen"),
        ("moments/b/1", "unseen"),
        ("moments/d/0", "train"),
    ]
    printed = " ".join(capsys.readouterr().out.split())
    assert "train 2 2 seen 1 1 0 1 unseen 1 1 0 0 1 of 5 queries are left out" in printed


def test_split_into_folds_of_verbs(moments, tmp_path, tagger):
    flags = ["--folds", "2", "--hold-out", "verbs", "--tagger", tagger, "--out", str(tmp_path)]
    assert cli.main(["split", str(moments), *flags]) == 0
    unseen = [q.sentence for q in annotations.read(tmp_path / "fold1.jsonl") if q.split == "unseen"]
    assert unseen == ["a person washes a plate"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--verbs", "3"], "both --verbs and --nouns"),
        (["--folds", "9"], "at least 9"),
        (["--verbs", "1", "--nouns", "absent.txt"], "absent.txt"),
        (["--verbs", "1", "--nouns", "1", "--tagger", "absent"], "spacy download"),
    ],
)
def test_a_split_that_cannot_be_made_writes_nothing(moments, tmp_path, flags, message, capsys):
    assert cli.main(["split", str(moments), *flags, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [moments]


def test_export_gives_the_splits_that_training_sees(own_data, tmp_path):
    rows = [{"video": v, "split": None, "start": s, "end": 31} for v in "abcde" for s in (1, 9)]
    data = own_data(rows)
    flags = [f"--config.data.{key}={getattr(data, key)}" for key in ("annotations", "features")]
    assert cli.main(["export", "--config=custom", *flags, "--out", str(tmp_path / "out")]) == 0
    qids = []
    for name, split in load_corpus(data, 0).splits.items():
        path = tmp_path / "out" / f"{name}.jsonl"
        assert [(q.id, q.spans) for q in annotations.read(path)] == [(q.id, q.spans) for q in split]
        qids += [json.loads(line)["qid"] for line in path.read_text().splitlines()]
    assert sorted(qids) == list(range(10))
