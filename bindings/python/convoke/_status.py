"""What `convoke status` shows. convoke.h says what each figure means."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from . import _native
from ._inspection import Transport

# In the order of the C ABI's numbers.
Health: TypeAlias = Literal[
    "healthy", "straggler", "slow_link", "lossy_link", "dead_link", "stuck", "failed"
]
RankState: TypeAlias = Literal["running", "stopped", "unreachable", "dead", "left"]


@dataclass(frozen=True)
class RailStatus:
    """What a rank sends through one interface over TCP, or else over one transport."""

    transport: Transport
    interface: str
    bits_per_second: float
    round_trip_seconds: float
    retransmitted_share: float


@dataclass(frozen=True)
class RankStatus:
    """One rank's last ten seconds. Its figures are zero unless it is running."""

    state: RankState
    rails: list[RailStatus]
    host_name: str
    pid: int
    call: str
    in_call: bool
    stalled_seconds: float
    calls_per_second: float
    waiting_share: float
    computing_share: float


@dataclass(frozen=True)
class JobStatus:
    """Who or what slows the job. `interfaces` are those at fault, as (host name, interface)."""

    health: Health
    ranks: list[RankStatus]
    verdict: str
    job: str
    lost_share: float
    stragglers: list[int]
    waiting_for: list[int]
    interfaces: list[tuple[str, str]]


def _rank_status(state: int, rails: list[tuple[Any, ...]], *figures: Any) -> RankStatus:
    transports = get_args(Transport)
    described = [RailStatus(transports[rail[0] - 1], *rail[1:]) for rail in rails]
    return RankStatus(get_args(RankState)[state], described, *figures)


def job_status(comm: _native.Comm) -> JobStatus:
    health, ranks, *findings = _native.job_status(comm)
    return JobStatus(get_args(Health)[health], [_rank_status(*rank) for rank in ranks], *findings)
