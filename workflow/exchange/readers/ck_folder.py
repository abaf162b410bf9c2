"""Collective Knowledge's experiment folders: `.cm/meta.json`, and two flat JSON files for each point."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from ....kernels.problems import Pass
from ....platforms.facts import Machine
from ...records.schema import Device
from .ck_table import workload
from .reading import Found, Hints, Result, Times, attempt
from .text import Text, iso_date, label, read_bytes, seconds

POINTS = "ckp-*.flat.json"
_RUN = "##characteristics#run#"
_MODEL = re.compile(r"(?<!k)net\b|net\d|vgg|overfeat|inception|mlp")

Flat = dict[str, Any]


def read(folder: Path, hints: Hints) -> Iterator[Found]:
    """Reads an experiment's folder, or any folder above experiments."""
    for path in sorted(folder.rglob(POINTS)):
        yield attempt(_result, str(path.relative_to(folder)), path, hints)


def _result(place: str, path: Path, hints: Hints) -> Result:
    uid = path.name.removeprefix("ckp-").removesuffix(".flat.json")
    meta = _load(path.parent / ".cm" / "meta.json")
    point = _load(path) | _load(path.with_name(f"ckp-{uid}.features_flat.json"))
    tags = [tag.lower() for tag in map(label, _list(meta.get("tags"))) if tag]
    model, engine = _model_and_engine(tags, point)
    batch = _first(point, "##choices#env#CK_CAFFE_BATCH_SIZE") or _first(point, "##choices#env#BATCH_SIZE")
    if batch and not re.fullmatch(r"[1-9]\d{0,9}", batch):
        raise ValueError(f"its batch size is {batch!r}")
    model = model or label(path.parent.resolve().name) or uid
    title, problem = workload(model, int(batch) if batch else hints.batch_size)

    reason = _failure(point)
    passes = [name for name in get_args(Pass) if _list(point.get(f"{_RUN}time_{name}_ms#all"))]
    if not (passes or reason):
        raise ValueError(f"it has no time such as {_RUN}time_fw_ms#all")
    times = {name: Times() if reason else _times(point, f"{_RUN}time_{name}_ms") for name in passes}
    added = meta["added"] if isinstance(meta.get("added"), dict) else {}
    date, assumed = iso_date(added["iso_datetime"]) if "iso_datetime" in added else (None, ())
    platform, device = _first(point, "##features#platform#platform#name"), _device(tags, point)
    return Result(
        place,
        problem,
        times or {"fwbw": Times()},
        status="failed" if reason else "ok",
        reason=reason,
        workload=title,
        engine=engine,
        device=device,
        platform=platform,
        machine=Machine(
            model=platform,
            cpu=_first(point, "##features#platform#cpu#name"),
            os=_first(point, "##features#platform#os#name"),
        ),
        gpu=None if device == "cpu" else _first(point, "##features#gpgpu@0#gpgpu#name"),
        date=date,
        alias=(label(uid) or "").lower() or None,
        dtype="float16" if any("fp16" in tag for tag in tags) else None,
        stated={"tags": ", ".join(tags)},
        assumptions=assumed,
    )


def _times(point: Flat, key: str) -> Times:
    expected, half_range = (
        None if (value := point.get(f"{key}#{name}")) is None else seconds(value, "ms")
        for name in ("exp", "halfrange")
    )
    values = tuple(seconds(value, "ms") for value in _list(point[f"{key}#all"]))
    return Times(values, expected_s=expected, half_range_s=half_range)


def _failure(point: Flat) -> str | None:
    """Says why the point failed, if it did. As in our own records, one bad repetition fails it whole."""
    successes = [str(each).lower() for each in _list(point.get(f"{_RUN}run_success#all"))]
    failures = _list(point.get("##pipeline_state#fail#all"))
    if all(each in ("yes", "true") for each in successes) and "yes" not in failures:
        return None
    cause = _first(point, f"{_RUN}fail_reason") or _first(point, "##pipeline_state#fail_reason")
    return "Collective Knowledge marks it as failed" + (f": {cause}" if cause else "")


def _model_and_engine(tags: list[str], point: Flat) -> tuple[str | None, str | None]:
    """Finds both among the tags, which run: the script's name, the command, the model, the library."""
    program, dataset = _first(point, "##choices#data_uoa"), _first(point, "##choices#dataset_uoa")
    at = next((index for index, tag in enumerate(tags) if _MODEL.search(tag)), None)
    if at is None:
        return dataset, program
    return tags[at], "-".join(filter(None, [program, *tags[at + 1 : at + 2]])) or None


def _device(tags: list[str], point: Flat) -> Device | None:
    words = set(re.split(r"[\W_]", " ".join([*tags, _first(point, "##choices#cmd_key") or ""])))
    return "cuda" if words & {"cuda", "cudnn"} else "cpu" if "cpu" in words else None


def _first(point: Flat, key: str) -> str | None:
    """Returns the first value under `key`, or under `key#all` if it was logged for each repetition."""
    return next(filter(None, map(label, _list(point.get(key, point.get(f"{key}#all"))))), None)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _load(path: Path) -> Flat:
    try:
        data = json.loads(Text.decode(read_bytes(path)).whole)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid JSON ({error})") from None
    if not isinstance(data, dict):
        raise ValueError(f"{path.name} does not hold keys and values")
    return data
