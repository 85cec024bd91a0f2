import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query


def queries(*spans, duration=3.5):
    return [Query(f"s/a/{k}", "a", "x", (span,), duration) for k, span in enumerate(spans)]


def test_late_ends_are_clipped_and_the_rest_dropped():
    kept, counts = clip_to_videos(queries((0, 5), (4, 5), (3, 2)))
    assert [query.spans for query in kept] == [((0, 3.5),)]
    assert counts == {"rows_clipped": 1, "rows_dropped": 2}


def test_without_clipping_only_empty_spans_go():
    kept, counts = clip_to_videos(queries((0, 5), (4, 5), (2, 2), (0, 1)), clip=False)
    assert [query.spans[0] for query in kept] == [(0, 5), (4, 5), (0, 1)]
    assert counts == {"rows_clipped": 0, "rows_dropped": 1}


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("span", "cause"), [((0, 3000), "milliseconds"), ((30, 90), "frame"), ((3, 1), "swapped")]
)
def test_mostly_faulty_rows_stop_with_the_likely_cause(span, cause, rows):
    with pytest.raises(InputError, match=cause):
        clip_to_videos(queries(*[span] * rows))


def test_many_slightly_late_ends_are_no_reason_to_stop():
    _, counts = clip_to_videos(queries(*[(0, 3.7)] * 20))
    assert counts["rows_clipped"] == 20


def test_the_notice_shows_the_overshoot_and_rounding_gets_none(caplog):
    _, counts = clip_to_videos(queries((0, 3.500001)))
    assert counts["rows_clipped"] == 1 and not caplog.text
    clip_to_videos(queries((0, 12345.64), (-1, 2), (1, 12345.600001), duration=12345.6))
    assert "0.04 s past its end" in caplog.text and "1 s before it starts" in caplog.text


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), max_size=5))
def test_every_row_is_inside_its_video_or_counted(spans):
    rows = queries(*spans, *[(1, 2)] * 5)
    kept, counts = clip_to_videos(rows)
    assert all(0 <= start < end <= 3.5 for query in kept for start, end in query.spans)
    assert len(kept) + counts["rows_dropped"] == len(rows)
    assert sum(query not in rows for query in kept) == counts["rows_clipped"]
    assert clip_to_videos(kept) == (kept, {"rows_clipped": 0, "rows_dropped": 0})
