"""What the page may send. Videos are named by their ids in the library, and never by a path."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tlrr_jax import limits

Seconds = Annotated[float, Field(ge=0, le=1e7)]
Text = Annotated[str, Field(max_length=limits.SENTENCE_CHARACTERS)]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class OfVideo(_Message):
    video: Text


class Instant(OfVideo):
    time: Seconds


class Stretch(OfVideo):
    start: Seconds
    end: Seconds

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.end - self.start < 1e-3:
            raise ValueError("a moment must end after it starts")
        return self


class Picture(_Message):
    picture: Text  # The name that it was given when it was sent.


class Question(_Message):
    sentence: Text = ""
    like: Annotated[list[Picture | Stretch], Field(max_length=32)] = []
    name: Text = ""  # Without a sentence, the one under which this search's marks are saved.
    only: Text = ""  # "seen" or "said", if not both.
    every: bool = False
    join: Seconds = 0.0
    top: int = 12


class Marked(OfVideo):
    """A row of the marks file. Its times are as the file has them, and may not fit the video."""

    sentence: Text
    start: float
    end: float
    correct: bool
    cells: dict[str, str] = {}  # Of a row that was taken out, so that undo brings all of it back.


class Change(_Message):
    """One mark is made, altered or removed. With the two exchanged, it is undone."""

    file: str  # A tab can outlive its server, and the next one may save elsewhere.
    before: Marked | None = None
    after: Marked | None = None


class Listed(Stretch):
    sentence: Text
    score: float = 0.0
    confidence: float | None = None
    presence: float | None = None
    found: bool = True
    confirmed: bool = False
    line: Text | None = None


class Export(_Message):
    format: Text  # An extension without its dot, or "totals".
    name: Text = ""
    pad: Seconds = 0.0
    moments: list[Listed]
