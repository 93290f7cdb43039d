"""The times so far, which a file can keep from run to run."""

import json
from pathlib import Path
from typing import NamedTuple

from compare import CompareError


class Result(NamedTuple):
    seconds: float  # the best time for one call
    finished: bool = True  # if not, it was stopped after so long
    flows: int | None = None  # plain TCP's best number of flows


class Results:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._rows = self._load()

    def get(self, row: str, contestant: str) -> Result | None:
        return self._rows.get(row, {}).get(contestant)

    def set(self, row: str, contestant: str, result: Result | None) -> None:
        """None removes an earlier time, which would otherwise hide a failure of this run."""
        contestants = self._rows.setdefault(row, {})
        contestants.pop(contestant, None)
        if result is not None:
            contestants[contestant] = result
        if self._file is not None:
            plain = {
                key: {name: each._asdict() for name, each in results.items()}
                for key, results in self._rows.items()
            }
            self._file.write_text(json.dumps(plain, indent=2) + "\n")

    def _load(self) -> dict[str, dict[str, Result]]:
        if self._file is None or not self._file.exists():
            return {}
        try:
            return {
                key: {name: Result(**fields) for name, fields in results.items()}
                for key, results in json.loads(self._file.read_text() or "{}").items()
            }
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise CompareError(f"{self._file} holds no results of ./dev measure: {error}") from None
