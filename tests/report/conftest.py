import json
import shutil

import h5py
import pytest

from tlrr_jax import cli
from tlrr_jax.data_prep import generated

HOSTILE = "\"'></style></script><script>window.hacked=1</script><img src=x> $\\bad$ 門"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """The default model after a few steps, with markup in every sentence."""
    folder = tmp_path_factory.mktemp("report")
    queries, videos = generated.world()
    kept = queries[:120] + queries[-40:]
    rows = [
        {
            "video": query.video,
            "start": query.spans[0][0],
            "end": query.spans[0][1],
            "duration": query.duration,
            "query": f"{query.sentence} {HOSTILE}",
            "split": query.split,
        }
        for query in kept
    ]
    (folder / "moments.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with h5py.File(folder / "features.h5", "w") as file:
        for name in {query.video for query in kept}:
            file[name] = videos[name]
    keys = {
        "data.annotations": folder / "moments.jsonl",
        "data.features": folder / "features.h5",
        "model.sentence_encoder": "generated",
        "train.steps": 8,
        "train.validations": 2,
        "train.refit": False,
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert cli.main(["train", "--config=custom", f"--workdir={folder / 'run'}", *flags]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a page at a phone's width. It must fit, ask for no other file and raise no error."""
    page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
    requests, errors, opened = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def open_page(path):
        opened.append(path.as_uri())
        page.goto(opened[-1])
        assert page.locator("script").count() == 1 and not page.locator("img[src=x]").count()
        assert page.evaluate("window.hacked") is None
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        return page

    yield open_page
    page.close()
    assert not errors
    assert len([url for url in requests if not url.startswith(("data:", "blob:"))]) == len(opened)
