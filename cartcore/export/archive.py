"""Nested plain values and arrays in one zip file: a JSON document and a .npy file per array."""

import datetime
import io
import json
import os
import sys
import zipfile
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from importlib import import_module
from typing import IO, Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib import format as npy

_DOCUMENT = "model.json"

# Values that JSON lacks and that come back equal from their text, `str(value)`.
_FROM_TEXT: dict[type, Callable[[str], object]] = {
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
    Decimal: Decimal,
}
# The labels that a pandas categorical may have. Each comes back from `pandas.<name>(**keywords)`.
_PANDAS_KEYWORDS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Timestamp": lambda x: {"ts_input": x.asm8, "tz": x.tz and _zone_name(x.tz)},
    "Timedelta": lambda x: {"value": x.asm8},
    "Period": lambda x: {"ordinal": x.ordinal, "freq": x.freqstr},
    "Interval": lambda x: {"left": x.left, "right": x.right, "closed": x.closed},
}


def _zone_name(zone: Any) -> str:
    """pandas 2 has pytz's zones, and pandas 3 those of zoneinfo. A bare offset has no name."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def write_archive(file: IO[bytes], document: Any) -> None:
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encode(document, "", arrays))
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo is undated, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def encodable(value: Any) -> bool:
    """Whether `write_archive` can hold this value."""
    try:
        _encode(value, "", {})
    except TypeError:
        return False
    return True


def _encode(value: Any, where: str, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON, in which {"$tag": ...} stands for what JSON lacks. Fills `arrays`."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, f"{where}/{i}", arrays) for i, item in enumerate(items)]

    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return float(value) if value.dtype.kind == "f" else value.item()
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        name = f"{where.lstrip('/')}.npy"
        arrays[name] = np.asarray(value)
        return {"$array": name}
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"$objects": each(value)}
    if isinstance(value, list | tuple):
        return each(value) if isinstance(value, list) else {"$tuple": each(value)}
    if isinstance(value, dict):
        if all(type(key) is str and key.isidentifier() for key in value):
            return {key: _encode(item, f"{where}/{key}", arrays) for key, item in value.items()}
        return {"$pairs": each(map(list, value.items()))}
    if type(value) is bytes:
        return {"$bytes": value.hex()}
    if type(value) in _FROM_TEXT:
        return {f"${type(value).__name__}": str(value)}
    if type(value) is datetime.timedelta:
        return {"$timedelta": [value.days, value.seconds, value.microseconds]}
    kind = type(value).__name__
    if kind in _PANDAS_KEYWORDS and type(value) is getattr(sys.modules.get("pandas"), kind, None):
        return {f"${kind}": _encode(_PANDAS_KEYWORDS[kind](value), where, arrays)}
    raise TypeError(
        f"Cannot save {value!r} (in {where.lstrip('/')}): a model file holds no "
        f"{kind}. Fit with labels that are numbers or text, or use pickle."
    )


def read_archive(file: IO[bytes]) -> Any:
    """What `write_archive` was given. It takes no more memory than the file's size warrants."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its members are compressed")
        if sum(member.compress_size for member in members) > file.seek(0, os.SEEK_END):
            raise ValueError("its members are larger than the file")
        contents = {member.filename: archive.read(member) for member in members}  # checks the CRCs
    text = contents.pop(_DOCUMENT)
    arrays = {name: _view_array(content) for name, content in contents.items()}
    decoders: dict[str, Callable[[Any], object]] = {
        "$array": lambda name: arrays[name] if arrays[name].ndim else arrays[name][()],
        "$objects": lambda items: np.fromiter(items, object),
        "$tuple": tuple,
        "$pairs": dict,
        "$bytes": bytes.fromhex,
        **{f"${kind.__name__}": parse for kind, parse in _FROM_TEXT.items()},
        "$timedelta": lambda parts: datetime.timedelta(*parts),
        **{f"${kind}": partial(_pandas_value, kind) for kind in _PANDAS_KEYWORDS},
    }

    def decode(record: dict[str, Any]) -> object:
        tag = next(iter(record), "")
        return decoders[tag](record[tag]) if tag.startswith("$") else record

    return json.loads(text, object_hook=decode)


def _pandas_value(kind: str, keywords: dict[str, Any]) -> object:
    pandas = import_module("pandas")
    if zone := keywords.pop("tz", None):  # the time itself is in UTC
        return pandas.Timestamp(**keywords, tz="UTC").tz_convert(ZoneInfo(zone))
    return getattr(pandas, kind)(**keywords)


def _view_array(content: bytes) -> np.ndarray:
    """Unlike `np.load`, this neither copies the data nor allocates what a header declares."""
    stream = io.BytesIO(content)
    npy.read_magic(stream)
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    flat = np.frombuffer(content, dtype, offset=stream.tell())  # refuses object dtypes
    return flat.reshape(shape, order="F" if fortran_order else "C")
