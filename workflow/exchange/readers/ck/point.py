"""One point of a Collective Knowledge experiment, as its own files describe it."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from .....kernels.problems import Pass
from .....platforms.facts import Machine
from ....records.schema import Device, Unrecognised
from ..reading import Hints, Result, Times
from ..text import Text, iso_date, label, read_bytes, seconds
from .cells import passes_that_ran

BATCH_SIZES = ("env#CK_CAFFE_BATCH_SIZE", "env#BATCH_SIZE", "env#CK_BATCH_SIZE")

_RUN = "##characteristics#run#"
_MODEL = re.compile(r"(?<!k)net\b|net\d|vgg|overfeat|inception|mlp")
_ORDER = re.compile(r"##choices_order[@#\d]*(?:#all)?")
_TEMPORARY = re.compile(r"\btmp-\w{6,8}\b")  # Every point gets its own copy of the model under such a name.

Flat = dict[str, Any]


@dataclass(frozen=True)
class Point:
    """A point whose cell has no name yet, since that depends on what sets it apart from the others."""

    result: Result
    model: str
    batch: int | None
    tags: tuple[str, ...]
    choices: dict[str, str]  # under keys such as env#OMP_NUM_THREADS
    declared: frozenset[str]  # the choices that the experiment was told to sweep
    notes: tuple[str, ...]


def read_point(place: str, path: Path, meta: Flat, hints: Hints) -> Point:
    """Reads the point whose `ckp-<uid>.flat.json` is at `path`. `meta` is its experiment's."""
    uid = path.name.removeprefix("ckp-").removesuffix(".flat.json")
    content = _content(path)
    flat = _parse(path, content) | load(path.with_name(f"ckp-{uid}.features_flat.json"))
    tags, choices = tags_of(meta), _choices(flat)
    model, library = model_and_library(tags)
    batch = next((choices[key] for key in BATCH_SIZES if key in choices), None)
    if batch and not re.fullmatch(r"[1-9]\d{0,9}", batch):
        raise ValueError(f"its batch size is {batch!r:.40}")
    model = model or label(choices.get("dataset_uoa")) or label(path.parent.resolve().name) or uid

    size = int(batch) if batch else hints.batch_size
    reason = _failure(flat)
    times, notes = _passes(flat, has_failed=bool(reason))
    added = meta["added"] if isinstance(meta.get("added"), dict) else {}
    date, assumed = iso_date(added["iso_datetime"]) if "iso_datetime" in added else (None, ())
    result = Result(
        place,
        Unrecognised(name=model),
        times,
        status="failed" if reason else "ok",
        reason=reason,
        engine="-".join(filter(None, [label(choices.get("data_uoa")), library])) or None,
        device=_device([*tags, choices.get("cmd_key", "")]),
        date=date,
        alias=(label(uid) or "").lower() or None,
        stated={"tags": ", ".join(tags)},
        assumptions=assumed + _doubts(flat, times, size),
        sha256=hashlib.sha256(content).hexdigest(),
    )
    declared = _declared(flat, path.with_name(f"ckp-{uid}.features.json"))
    return Point(_with_hardware(result, flat), model, size, tags, choices, declared, notes)


def tags_of(meta: Flat) -> tuple[str, ...]:
    return tuple(tag.lower() for tag in map(label, _list(meta.get("tags"))) if tag)


def model_and_library(tags: tuple[str, ...]) -> tuple[str | None, str | None]:
    """Finds both among the tags, which run: the script's name, the command, the model, the library."""
    at = next((index for index, tag in enumerate(tags) if _MODEL.search(tag)), None)
    return (None, None) if at is None else (tags[at], next(iter(tags[at + 1 :]), None))


def _choices(flat: Flat) -> dict[str, str]:
    """Returns the choices that have a value. One file has them plain, and one as `#all`, `#min` and so on."""
    logged, plain = dict[str, str](), dict[str, str]()
    for key, value in flat.items():
        if key.startswith("##choices#") and (
            key.endswith("#all") or f"{key.rpartition('#')[0]}#all" not in flat
        ):
            values = (" ".join(str(each).split()) for each in _list(value) if each is not None)
            if text := next(filter(None, values), None):
                name = key.removeprefix("##choices#").removesuffix("#all")
                (logged if key.endswith("#all") else plain)[name] = _TEMPORARY.sub("tmp", text)
    return logged | plain


def _declared(flat: Flat, features: Path) -> frozenset[str]:
    order = [value for key, value in flat.items() if _ORDER.fullmatch(key)]
    order += _list(load(features).get("choices_order")) if features.exists() else []
    keys = (str(key) for each in order for key in _list(each))
    return frozenset(key.removeprefix("##").removeprefix("choices#") for key in keys)


def _passes(flat: Flat, *, has_failed: bool) -> tuple[dict[Pass, Times], tuple[str, ...]]:
    """Returns the times of the passes that ran, and a note on those that did not."""
    units: dict[Pass, str] = {
        name: unit
        for name in get_args(Pass)
        for unit in ("s", "ms")
        if _list(flat.get(f"{_RUN}time_{name}_{unit}#all"))
    }
    if has_failed:
        return {name: Times() for name in units} or {"fwbw": Times()}, ()
    if not units:
        others = [key[len(_RUN) : -4] for key in flat if re.fullmatch(rf"{_RUN}[^#]*time[^#]*#all", key)]
        known = f"; {label(', '.join(sorted(others)[:3]))} may hold more than one pass" if others else ""
        raise ValueError(f"it has no time of a pass, such as {_RUN}time_fw_ms#all{known}")
    times = {name: _times(flat, f"{_RUN}time_{name}_{unit}", unit) for name, unit in units.items()}
    ran = passes_that_ran({name: any(each.values_s) for name, each in times.items()})
    left_out = " and ".join(name for name in times if name not in ran)
    notes = (f"leaving out {left_out} where a time of 0 shows that a pass did not run",) if left_out else ()
    return {name: times[name] for name in ran}, notes


def _times(flat: Flat, key: str, unit: str) -> Times:
    values = _list(flat[f"{key}#all"])
    if all(value in (None, "") for value in values):
        return Times((0.0,))
    expected, half_range = (
        None if (value := flat.get(f"{key}#{name}")) is None else seconds(value, unit)
        for name in ("exp", "halfrange")
    )
    return Times(
        tuple(seconds(value, unit) for value in values), expected_s=expected, half_range_s=half_range
    )


def _doubts(flat: Flat, times: dict[Pass, Times], batch: int | None) -> tuple[str, ...]:
    """Points out a `time_fw` that is the whole program's, as the ones of some TensorFlow programs are."""
    logged = _list(flat.get(f"{_RUN}prediction_time_avg_s#all"))
    longest = max((each for each in logged if isinstance(each, float)), default=0)
    if longest and batch and min(times.get("fw", Times()).values_s, default=0) > 10 * longest * batch:
        return (
            "time_fw is one pass, though it is over 10 times the prediction time and may include loading",
        )
    return ()


def _failure(flat: Flat) -> str | None:
    """Says why the point failed, if it did. As in our own records, one bad repetition fails it whole."""
    successes = [str(each).lower() for each in _list(flat.get(f"{_RUN}run_success#all"))]
    failures = _list(flat.get("##pipeline_state#fail#all"))
    if all(each in ("yes", "true") for each in successes) and "yes" not in failures:
        return None
    cause = _first(flat, f"{_RUN}fail_reason") or _first(flat, "##pipeline_state#fail_reason")
    return "Collective Knowledge marks it as failed" + (f": {cause}" if cause else "")


def _device(names: list[str]) -> Device | None:
    words = set(re.split(r"[\W_]", " ".join(names)))
    return "cuda" if words & {"cuda", "cudnn", "tensorrt"} else "cpu" if "cpu" in words else None


def _with_hardware(result: Result, flat: Flat) -> Result:
    """Adds the machine. The GPU that was chosen to compute goes before the platform's display adapter."""
    platform, cpu, os, adapter = (
        _first(flat, f"##features#platform#{part}#name") for part in ("platform", "cpu", "os", "gpu")
    )
    gpu = None if result.device == "cpu" else _first(flat, "##features#gpgpu@0#gpgpu#name") or adapter
    return replace(result, platform=platform, machine=Machine(model=platform, cpu=cpu, os=os), gpu=gpu)


def _first(flat: Flat, key: str) -> str | None:
    """Returns the first value under `key`, or under `key#all` if it was logged for each repetition."""
    return next(filter(None, map(label, _list(flat.get(key, flat.get(f"{key}#all"))))), None)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def load(path: Path) -> Flat:
    return _parse(path, _content(path))


def _content(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None


def _parse(path: Path, content: bytes) -> Flat:
    try:
        data = json.loads(Text.decode(content).whole)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid JSON ({error})") from None
    if not isinstance(data, dict):
        raise ValueError(f"{path.name} does not hold keys and values")
    return data
