"""Whom to cite for each dataset, and where its page is."""

from typing import NamedTuple


class Credit(NamedTuple):
    homepage: str
    citation: str  # BibTeX.


def _bibtex(key: str, authors: str, title: str, venue: str) -> str:
    fields = {"author": authors, "title": title, "howpublished": venue, "year": key[-4:]}
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    return f"@misc{{{key},\n{lines}}}\n"


PAPER = _bibtex(
    "paul2022",
    "Paul, Sudipta and Mithun, Niluthpol Chowdhury and Roy-Chowdhury, Amit K.",
    "Text-based Temporal Localization of Novel Events",
    "ECCV",
)
_CHARADES = _bibtex(
    "gao2017",
    "Gao, Jiyang and others",
    "TALL: Temporal Activity Localization via Language Query",
    "ICCV",
) + _bibtex(
    "sigurdsson2016",
    "Sigurdsson, Gunnar A. and others",
    "Hollywood in Homes: Crowdsourcing Data Collection for Activity Understanding",
    "ECCV",
)
_ACTIVITYNET = _bibtex(
    "krishna2017", "Krishna, Ranjay and others", "Dense-Captioning Events in Videos", "ICCV"
)
_CG_PAGE = "https://github.com/YYJMJC/Compositional-Temporal-Grounding"
_CG = _bibtex(
    "li2022",
    "Li, Juncheng and others",
    "Compositional Temporal Grounding with Structured Variational Cross-Graph Correspondence "
    "Learning",
    "CVPR",
)
_CD = _bibtex(
    "yuan2021",
    "Yuan, Yitian and others",
    "A Closer Look at Temporal Sentence Grounding in Videos: Dataset and Metric",
    "HUMA",
)
_TACOS = _bibtex(
    "regneri2013", "Regneri, Michaela and others", "Grounding Action Descriptions in Videos", "TACL"
)
_QVHIGHLIGHTS = _bibtex(
    "lei2021",
    "Lei, Jie and others",
    "Detecting Moments and Highlights in Videos via Natural Language Queries",
    "NeurIPS",
)
_THUMOS = _bibtex(
    "jiang2014",
    "Jiang, Yu-Gang and others",
    "THUMOS Challenge: Action Recognition with a Large Number of Classes",
    "ECCV workshop",
)
# By `Dataset.folder`.
CREDITS = {
    "charades": Credit("https://github.com/jiyanggao/TALL", _CHARADES),
    "charades_cg": Credit(_CG_PAGE, _CG + _CHARADES),
    "charades_cd": Credit(
        "https://github.com/yytzsy/grounding_changing_distribution", _CD + _CHARADES
    ),
    "activitynet": Credit("https://cs.stanford.edu/people/ranjaykrishna/densevid/", _ACTIVITYNET),
    "activitynet_cg": Credit(_CG_PAGE, _CG + _ACTIVITYNET),
    "tacos": Credit("https://aclanthology.org/Q13-1003/", _TACOS),
    "qvhighlights": Credit("https://github.com/jayleicn/moment_detr", _QVHIGHLIGHTS),
    "thumos": Credit("http://crcv.ucf.edu/THUMOS14/", _THUMOS),
}
