"""What budgets limit, computed from the simulator's counters. This is the `efficiency` check."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from academy.course import Budget
from academy.course.model import suggestion
from academy.errors import AcademyError
from academy.grading.compare import Trial
from academy.grading.verdict import Check
from academy.problems.base import Case, buffers
from academy.simulator.counters import WIDTHS
from academy.simulator.records import Counters, Launch

_BYTES_PER_FULL_REQUEST = 32 * 4

NO_BUDGET = "This exercise sets no budget."


@dataclass(frozen=True)
class Work:
    """The counters of one call, summed over its launches."""

    counted: Counter[str]
    #: The counters of each input array.
    inputs: Sequence[Counter[str]]
    #: What the problem needs, however much the answer did.
    needed_flops: int


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Callable[[Work], float]
    is_share: bool = False

    def show(self, value: float) -> str:
        if self.is_share:
            return f"{100 * value:.3g}%"
        return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def total(counters: Sequence[Counters]) -> Counter[str]:
    return sum(map(Counter, counters), Counter())


def moved(counted: Counter[str], *groups: str) -> int:
    """The bytes of groups such as `global_load`, over every width."""
    return sum(counted[f"{group}_bytes_{width}"] for group in groups for width in WIDTHS)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _wide_share(counted: Counter[str], group: str) -> float:
    return _ratio(counted[f"{group}_bytes_16"], moved(counted, group))


def _sectors_per_request(work: Work) -> float:
    requests = moved(work.counted, "global_load") / _BYTES_PER_FULL_REQUEST
    return _ratio(work.counted["global_load_sectors"], requests)


def _global_bytes_per_flop(work: Work) -> float:
    plain = moved(work.counted, "global_load", "global_store")
    return _ratio(plain + work.counted["global_atomic_bytes"], work.needed_flops)


def _share(part: str, *whole: str) -> Callable[[Work], float]:
    return lambda work: _ratio(work.counted[part], sum(work.counted[name] for name in whole))


METRICS = {
    "sectors_per_request": Metric("Sectors per global load request", _sectors_per_request),
    "global_bytes_per_flop": Metric("Global bytes per FLOP", _global_bytes_per_flop),
    "shared_bytes_per_flop": Metric(
        "Shared bytes loaded per FLOP",
        lambda work: _ratio(moved(work.counted, "shared_load"), work.needed_flops),
    ),
    "local_bytes": Metric(
        "Bytes through local memory", lambda work: moved(work.counted, "local_load", "local_store")
    ),
    "wide_global_load_share": Metric(
        "Input bytes loaded 16 at a time, for the worst input",
        lambda work: min((_wide_share(array, "global_load") for array in work.inputs), default=0),
        is_share=True,
    ),
    "wide_shared_load_share": Metric(
        "Shared bytes loaded 16 at a time",
        lambda work: _wide_share(work.counted, "shared_load"),
        is_share=True,
    ),
    "wide_shared_conflict_share": Metric(
        "Wavefronts of 16-byte shared loads that are bank conflicts",
        _share("shared_load_bank_conflicts_16", "shared_load_wavefronts_16"),
        is_share=True,
    ),
    "overlapped_flop_share": Metric(
        "FLOPs overlapped with a copy",
        _share("overlapped_flops", "flops", "tensor_flops"),
        is_share=True,
    ),
    "tensor_flop_share": Metric(
        "FLOPs on tensor cores", _share("tensor_flops", "tensor_flops", "flops"), is_share=True
    ),
}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        advice = suggestion(name, METRICS) or f" The metrics are {', '.join(METRICS)}."
        raise AcademyError(f"There is no budget metric named '{name}'.{advice}")
    return METRICS[name]


def measure(trial: Trial, launches: Sequence[Launch]) -> dict[str, float]:
    arrays = [array for launch in launches for array in launch.arrays if array.space == "global"]
    inputs = [
        total([array.counters for array in arrays if array.name == name])
        for name, buffer in buffers(trial.arguments).items()
        if buffer.role == "in"
    ]
    counted = total([launch.counters for launch in launches])
    work = Work(counted, inputs, trial.problem.flops(trial.case))
    return {name: metric.measure(work) for name, metric in METRICS.items()}


def is_met(budget: Budget, metrics: Mapping[str, float]) -> bool:
    value = metrics[budget.metric]
    return (budget.max is None or value <= budget.max) and (
        budget.min is None or value >= budget.min
    )


def check_efficiency(budgets: Sequence[Budget], metrics: Mapping[str, float], case: Case) -> Check:
    if not budgets:
        return Check("efficiency", "passed", NO_BUDGET)
    missed = [budget for budget in budgets if not is_met(budget, metrics)]
    lines = [f"{describe_budget(budget, metrics)}\n{budget.why.strip()}" for budget in missed]
    lines = lines or [describe_budget(budget, metrics) for budget in budgets]
    message = "\n".join([*lines, f"Measured at {case}."])
    return Check("efficiency", "failed" if missed else "passed", message)


def describe_budget(budget: Budget, metrics: Mapping[str, float]) -> str:
    metric = METRICS[budget.metric]
    bounds = [("at least", budget.min), ("at most", budget.max)]
    limits = " and ".join(f"{word} {metric.show(v)}" for word, v in bounds if v is not None)
    return f"{metric.label}: {metric.show(metrics[budget.metric])} (budget: {limits})."
