"""What a run has measured, as it is kept in JSON, and several runs as one."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, Self


class Ratio(NamedTuple):
    case: str
    label: str
    value: float


def matches(case: str, *patterns: str) -> bool:
    """A pattern names a case, or the first parts of one, and may hold wildcards."""
    return any(fnmatchcase(f"{case}/", f"{pattern}/*") for pattern in patterns)


@dataclass
class Results:
    setting: dict[str, Any]  # the machine, the versions and the scale
    arguments: list[str] = field(default_factory=list)
    timings: list[dict[str, Any]] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)  # by case: its table's shape...
    skipped: dict[str, str] = field(default_factory=dict)  # by case: the error that stopped it

    def write(self, path: Path) -> None:
        record = asdict(self) | {"ratios": [ratio._asdict() for ratio in self.ratios]}
        path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            record = json.loads(path.read_text("utf-8"))
            ratios = [Ratio(r["case"], r["label"], r["value"]) for r in record["ratios"]]
            return cls(**record | {"ratios": ratios})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path} as the --json of a run: {error}") from error

    def cases(self) -> set[str]:
        return {t["case"] for t in self.timings} | {r.case for r in self.ratios} | {*self.skipped}

    def forget(self, cases: set[str]) -> None:
        self.timings = [timing for timing in self.timings if timing["case"] not in cases]
        self.ratios = [ratio for ratio in self.ratios if ratio.case not in cases]
        for case in cases:
            self.facts.pop(case, None)
            self.skipped.pop(case, None)

    def select(self, label: str, *cases: str) -> list[Ratio]:
        return [r for r in self.ratios if fnmatchcase(r.label, label) and matches(r.case, *cases)]

    def value(self, case: str, label: str) -> float | None:
        return next((r.value for r in self.ratios if (r.case, r.label) == (case, label)), None)

    def seconds(self, case: str) -> dict[str, float]:
        return {t["name"]: t["seconds"] for t in self.timings if t["case"] == case}


def require_same(runs: Iterable[Results], *keys: str) -> None:
    for key in keys:
        if len(values := {str(run.setting.get(key)) for run in runs}) > 1:
            raise ValueError(f"the runs differ in their {key}: {' and '.join(sorted(values))}")


def merge(runs: list[Results]) -> Results:
    """A case that was run again is taken whole from its last run, so no ratio spans two runs."""
    require_same(runs, "scale", "machine", "processor")
    merged = Results({})
    for run in runs:
        merged.forget(run.cases())
        merged.setting |= run.setting
        merged.arguments += run.arguments
        merged.timings += run.timings
        merged.ratios += run.ratios
        merged.facts |= run.facts
        merged.skipped |= run.skipped
    return merged
