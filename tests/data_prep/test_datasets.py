import dataclasses
import functools
import hashlib
import http.server
import threading
from collections import defaultdict

import pytest
import tensorflow_datasets as tfds

import tlrr_jax.data_prep.builders  # noqa: F401
from tlrr_jax import config, digests
from tlrr_jax.configs.base import DataConfig
from tlrr_jax.data_prep import activities, datasets, downloads, manifests, splitting
from tlrr_jax.data_prep.clipping import clip_to_videos
from tlrr_jax.data_prep.ingest import load_corpus, load_queries
from tlrr_jax.data_prep.manifests import __main__ as regenerate
from tlrr_jax.errors import InputError
from tlrr_jax.records import Query
from tlrr_jax.reproduce.paper import SPLIT_SIZES

# (queries, videos) of train, seen and unseen.
FROZEN = {
    "charades_unseen": [(5525, 3362), (870, 487), (1677, 1277)],
    "charades_unseen_strict": [(5534, 3367), (861, 482), (1662, 1266)],
    "anet_unseen": [(5682, 3948), (754, 536), (2679, 2077)],
    "anet_unseen_strict": [(5834, 4052), (602, 432), (2131, 1702)],
    "anet_400_500": [(24022, 10538), (346, 169), (294, 278)],
}
CONTENT = b"AAA 1 2##a door opens.\n"


def real(folder, name, **settings):
    return DataConfig(name, str(folder / datasets.DATASETS[name].folder), **settings)


@pytest.mark.parametrize("name", FROZEN)
def test_no_video_of_a_manifest_is_in_both_train_and_test(name):
    videos = defaultdict(list)
    for (_, video, _), split in manifests.read(name)[0].items():
        videos[split].append(video)
    assert [(len(own), len(set(own))) for own in videos.values()] == FROZEN[name]
    assert set(videos["train"]).isdisjoint(videos["seen"] + videos["unseen"])


@pytest.mark.parametrize(("name", "within"), [("charades_unseen", 0.01), ("anet_unseen", 0.07)])
def test_the_real_annotations_give_nearly_the_papers_counts(real_data, name, within, monkeypatch):
    monkeypatch.delattr(manifests, "_log")  # They are the very sentences: nothing to warn of.
    counts = splitting.sizes(datasets.read(real(real_data, name)))
    assert [(own.queries, own.videos) for own in counts.values()] == FROZEN[name]
    for split, paper in SPLIT_SIZES[name].items():
        assert (counts[split].queries, counts[split].videos) == pytest.approx(paper, rel=within)


@pytest.mark.parametrize("fold", range(4))
def test_the_verb_folds_are_those_that_results_were_measured_on(real_data, fold):
    def rows(data):
        queries, _ = clip_to_videos(datasets.read(data))
        return [(q.video, q.spans, q.duration, q.split, q.sentence.rstrip(".")) for q in queries]

    reference = rows(DataConfig(annotations=f"{real_data}/charades/novel_verbs/fold{fold}.jsonl"))
    assert rows(real(real_data, "charades_verbs_original", fold=fold)) == reference
    neutral = rows(real(real_data, "charades_verbs", fold=fold))
    assert [row[:-1] for row in neutral] == [row[:-1] for row in reference]
    changed = [new[-1] for new, old in zip(neutral, reference, strict=True) if new != old]
    assert all(sentence.startswith("someone") for sentence in changed)
    assert len(changed) / len(neutral) == pytest.approx(0.986, abs=0.001)


def test_the_charades_manifest_is_what_the_rule_gives(real_data, tagger):
    assert regenerate.main([str(real_data), "charades_unseen", "--tagger", tagger]) == 0


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("charades", {"train": 12404, "test": 3720}),
        ("tacos", {"train": 9790, "val": 4436, "test": 4001}),
        ("charades_cd", {"train": 11071, "val": 859, "test_iid": 823, "test_ood": 3375}),
    ],
)
def test_published_splits(real_data, name, sizes):
    data = real(real_data, name)
    queries = load_queries(data, 0) if name == "charades" else datasets.read(data)
    assert {split: len(own) for split, own in splitting.by_split(queries).items()} == sizes


@pytest.mark.parametrize("name", ["charades_activity", "charades_cg", "anet_activity"])
def test_further_splits_share_no_video(real_data, name):
    queries = datasets.read(real(real_data, name))
    assert len(splitting.by_split(queries)) >= 3
    assert not splitting.leaked_recordings(queries)


def test_qvhighlights_folds_test_each_query_once(real_data):
    folds = [datasets.read(real(real_data, "qvhighlights", fold=k)) for k in range(4)]
    tested = [query.qid for fold in folds for query in fold if query.split == "test"]
    assert len(tested) == len(set(tested)) == 1550
    assert not any(map(splitting.leaked_recordings, folds))


def test_a_charades_query_has_the_actions_that_fit_its_moment(tmp_path):
    (tmp_path / "a.csv").write_text("id,actions\nA,c1 0 5;c2 4 9;c3 4 9\nB,\n")
    queries = [Query("", video, "", ((4, 8.5),)) for video in "ABC"]
    assert activities.charades_actions(queries, [tmp_path / "a.csv"]) == [
        {"c2", "c3"},
        set(),
        set(),
    ]


def test_the_checksums_are_those_of_the_published_files(real_data):
    for name in ("charades", "anet", "tacos", "qvhighlights"):
        dataset = datasets.DATASETS[name]
        for file in set(dataset.files) - {downloads.QVHIGHLIGHTS_TRAIN}:
            assert digests.of_file(real_data / dataset.folder / file.name) == file.sha256


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_with_no_data_each_preset_says_what_it_needs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(downloads, "download")
    with pytest.raises(InputError) as error:
        load_corpus(config.load(name).data, 0)
    dataset = datasets.DATASETS[name]
    wanted = [f"data/{dataset.folder}/", *dataset.videos.origins]
    wanted += [f"{file.name}: {file.origin}" for file in dataset.files]
    assert all(text in str(error.value) for text in wanted)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder served on loopback, which the dataset `charades` is pointed at."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}/sta.txt"
        file = downloads.File("sta.txt", "train", address, hashlib.sha256(CONTENT).hexdigest())
        dataset = dataclasses.replace(datasets.DATASETS["charades"], files=(file,))
        monkeypatch.setitem(datasets.DATASETS, "charades", dataset)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def test_annotations_are_downloaded_once(served):
    (served / "sta.txt").write_bytes(CONTENT)
    [query] = datasets.read(DataConfig("charades"))
    (served / "sta.txt").unlink()
    assert datasets.read(DataConfig("charades")) == [query]
    assert query.sentence == "a door opens"


@pytest.mark.parametrize(("content", "message"), [(CONTENT[:-3], "SHA-256"), (None, "404")])
def test_a_failed_download_keeps_nothing(served, tmp_path, content, message):
    if content:
        (served / "sta.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"{message}.*data/charades/sta.txt"):
        datasets.read(DataConfig("charades"))
    assert not (tmp_path / "data").exists()


def test_the_builder_downloads_what_manual_dir_lacks(served, tmp_path):
    (served / "sta.txt").write_bytes(CONTENT)
    [example] = tfds.data_source("tlrr_queries/charades", split="train", data_dir=tmp_path / "tfds")
    assert example["sentence"] == b"a door opens"
    assert not (tmp_path / "data").exists()


def test_a_folder_that_the_user_names_is_not_downloaded_into(served):
    (served / "sta.txt").write_bytes(CONTENT)
    with pytest.raises(InputError, match="needs these annotations in mine/"):
        datasets.read(DataConfig("charades", annotations="mine"))


def test_thumos_own_files_are_read_and_whole_classes_held_out(tmp_path):
    (tmp_path / "annotation").mkdir()
    classes = [
        "Ambiguous",
        "CliffDiving",
        "Diving",
        "GolfSwing",
        "HighJump",
        "Shotput",
        "PoleVault",
    ]
    for name in classes:
        lines = (f"{name}{k}  1.5 4.0\r\n" for k in range(6))
        (tmp_path / "annotation" / f"{name}_val.txt").write_text("".join(lines))
    held_out = []
    for fold in range(4):
        queries = datasets.read(DataConfig("thumos", str(tmp_path), fold=fold))
        train, unseen = ({q.sentence for q in queries if q.split == s} for s in ("train", "unseen"))
        assert train.isdisjoint(unseen) and ("diving" in unseen) == ("cliff diving" in unseen)
        held_out += unseen
    assert len(held_out) == 6 and "golf swing" in held_out
