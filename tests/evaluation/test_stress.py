import dataclasses

import numpy as np
import pytest

from tlrr_jax.configs.base import EvalConfig
from tlrr_jax.evaluation import pooling, sameness, stress
from tlrr_jax.records import Query
from tlrr_jax.run.results import AnsweredQuery

SENTENCES = ["a person opens a door", "a person laughs", "person eats", "person sits", "門"]
# Rows last 2 s, so moments begin and end inside them.
QUERIES = [
    Query(f"q{k}", f"v{k}", SENTENCES[k % 5], ((k + 1, k + 6), (k + 9, k + 12)), 40.0)
    for k in range(20)
]


def rows(video):
    """Each row holds the time at which it begins."""
    return np.arange(0.0, 40, 2)[:, None]


def answered(queries, span=None):
    return [AnsweredQuery(query, [[*(span or query.spans[0]), 1]]) for query in queries]


def shown(query, of):
    """For each true span, the rows that it touches."""
    return [of(query.video)[int(a // 2) : int(-(-b // 2)), 0].tolist() for a, b in query.spans]


def test_the_config_offers_every_test():
    assert EvalConfig().stress_tests == tuple(stress.TESTS)


def test_labels_move_with_their_rows():
    backwards, rotated = (stress.TESTS[name](QUERIES, rows) for name in ("reversed", "rotated"))
    for query, back, turned in zip(QUERIES, backwards.queries, rotated.queries, strict=True):
        assert shown(back, backwards.rows) == [part[::-1] for part in shown(query, rows)]
        assert shown(turned, rotated.rows) == shown(query, rows)
        assert turned.spans != query.spans
        assert back.recording == turned.recording == query.recording  # Or it could support itself.


def test_a_moment_that_fills_its_video_is_not_rotated():
    whole = dataclasses.replace(QUERIES[0], spans=((0.0, 40.0),))
    assert stress.TESTS["rotated"]([whole], rows).queries == [whole]


def test_the_wrong_sentence_opens_alike_and_is_not_said_of_the_video():
    also = dataclasses.replace(QUERIES[2], id="also", sentence="person sits")
    wrong = stress.TESTS["wrong_sentence"]([*QUERIES, also], rows).queries
    assert [query.sentence for query in wrong[:2]] == [SENTENCES[1], SENTENCES[0]]
    assert not wrong[2].sentence.startswith("person") and wrong[4].sentence != "門"
    assert stress.TESTS["wrong_sentence"](QUERIES[:1], rows).queries == QUERIES[:1]


@pytest.mark.parametrize("name", ["rotated", "wrong_sentence"])
def test_draws_do_not_depend_on_the_order_of_the_queries(name):
    test = stress.TESTS[name]
    assert test(QUERIES, rows).queries == test(QUERIES[::-1], rows).queries[::-1]


def test_only_changed_queries_are_asked_and_effects_are_paired():
    asked = []

    def ask(queries, _):
        asked.append(len(queries))
        return answered(queries, span=(39, 40))

    answers = stress.stress_answers(answered(QUERIES), rows, ["reversed", "subject"], ask)
    assert asked == [16, 20]
    subject = pooling.stress_result(answers, "subject")
    assert (subject.n, subject.changed, subject["R1@0.5"]) == (20, 16, 20)
    low, high = subject.effect.intervals["R1@0.5"]
    assert low < subject.effect["R1@0.5"] == -80 < high < 0
    assert pooling.stress_result(answers, "reversed_no_opposite").n == 12


def test_one_span_is_recognised_through_rounding_in_videos_of_any_length():
    queries = [dataclasses.replace(q, duration=20 + 1.37 * k) for k, q in enumerate(QUERIES)]
    answers = answered(queries)
    for k, query in enumerate(queries[:6]):
        answers[k] = AnsweredQuery(
            query, [np.round([query.seconds / 8, query.seconds], 2).tolist()]
        )
    commonest = sameness.commonest_answer(answers)
    assert (commonest.span, commonest.share, commonest.hardly_varies) == ([0.125, 1], 30, True)
    assert not sameness.commonest_answer(answers[1:]).hardly_varies
    assert not sameness.commonest_answer(answers[:2]).hardly_varies
