"""What names say about a study of brains: which are subjects, which are scans of one, and which are times."""

import re
from collections.abc import Collection, Sequence

_SCAN = re.compile(
    r"(?i)(?<![a-z])(?:(?:session|sess|ses|scan|run|day|visit)[\W_]*\d+|ses-[a-z\d]+)(?![a-z\d])"
)
_WORDS = "subject|subj|sub|participant|patient|monkey|mouse|animal"
_SUBJECT = re.compile(rf"(?i)(?<![a-z])(?:(?:{_WORDS})[\W_]*\d+|sub-[a-z\d]+)")
_SUBJECT_WORD = re.compile(rf"(?i)^(?:{_WORDS})[\W_]*")
_SHORT_SUBJECT = re.compile(r"(?i)[sp][-_]?\d+")
_AREAS = {"s1", "s2"}  # of somatosensory cortex; and p1 to p3 are peaks of an evoked potential
_PEAKS = {"p1", "p2", "p3", "p100", "p200", "p300", "p600"}
_NUMBER = re.compile(r"(?:(?<!\d)[-−+])?\d+(?:[.p,]\d+)?(?:e-?\d+)?")  # 0p5 is how file names write 0.5
_SEPARATORS = " |_-.,:;/()[]"


def scan_owners(names: Sequence[str]) -> list[str] | None:
    """Whose scan each name is, if some of them differ only in the number of a session, scan or run."""
    owners = [_without_scan(name) for name in names]
    return owners if all(owners) and len(set(owners)) < len(owners) else None


def _without_scan(name: str) -> str:
    return _joined(_SCAN.split(name)) if _SCAN.search(name) else name


def _joined(parts: Sequence[str]) -> str:
    return " ".join(filter(None, (part.strip(_SEPARATORS) for part in parts)))


def subjects_and_regions(names: Sequence[str]) -> list[tuple[str, str]] | None:
    """Each name as its subject and the rest, if all name a subject and some name the same one."""
    marks = [mark[0] for name in names if (mark := _SUBJECT.search(name))]
    if len(marks) < len(names) or len(set(marks)) == len(marks):
        return None
    rests = [_joined(name.split(mark, 1)) for name, mark in zip(names, marks, strict=True)]
    return list(zip(marks, rests, strict=True))


def subject_marks(names: Sequence[str]) -> list[str] | None:
    """The subject that each name or path mentions last, such as "sub-01", if all mention one."""
    marks = [found[-1] for name in names if (found := _SUBJECT.findall(name))]
    return marks if len(marks) == len(names) else None


def subject_code(name: str) -> str:
    """The same for "sub-01", "Subject 1" and "1"."""
    return _SUBJECT_WORD.sub("", name.strip()).lstrip("0").casefold()


def heads_subjects(column: str) -> bool:
    return (
        subject_code(column) in ("", "id", "no", "nr", "number") and _SUBJECT_WORD.match(column) is not None
    )


def are_crossed(names: Sequence[str]) -> bool:
    """Whether names combine two things that both repeat, as "V1_a", "IT_a", "V1_b" and "IT_b" do."""
    parts = [re.split(r"[\s|_/:]+", name) for name in names]
    counts = [len(set(column)) for column in zip(*parts, strict=False)]
    varying = [count for count in counts if count > 1]
    return len(varying) == 2 and varying[0] * varying[1] == len(names)


def look_like_subjects(names: Collection[str]) -> bool:
    """Whether these names of layers more likely stand for different subjects, or for their scans."""
    marks = [_SUBJECT.search(name) for name in names]
    if all(marks):
        return len({mark[0] for mark in marks if mark}) > 1
    if all(map(_SHORT_SUBJECT.fullmatch, names)):
        lowered = {name.lower() for name in names}
        return len(names) > 1 and not (lowered <= _AREAS or lowered <= _PEAKS)
    sessions = all(re.search("(?i)ses|scan|visit", name) and _SCAN.search(name) for name in names)
    return sessions and len(set(scan_owners(list(names)) or ())) > 1


def times_of(names: Sequence[str]) -> list[float] | None:
    """The number in each name, if the names differ in numbers alone, and all of those give one order."""
    if len({_NUMBER.sub("#", name) for name in names}) > 1:
        return None
    as_python = str.maketrans("−p,", "-..")
    numbers = [[float(text.translate(as_python)) for text in _NUMBER.findall(name)] for name in names]
    varying = [list(column) for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    orders = {tuple(sorted(range(len(names)), key=column.__getitem__)) for column in varying}
    return varying[0] if len(orders) == 1 and len(set(varying[0])) == len(names) else None
