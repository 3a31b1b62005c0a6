"""When nothing fits: the smallest change to the request that does."""

from collections.abc import Callable
from itertools import combinations

from msgspec.structs import replace

from tfpick.plan import advice, choose, rules
from tfpick.plan.goal import override
from tfpick.plan.option import Option
from tfpick.plan.request import Request
from tfpick.plan.situation import Situation
from tfpick.versions import numbers, series, specifier, version

Change = Callable[[Situation], Situation]


def nearest_request(s: Situation, ranked: list[Option]) -> Request | None:
    """Changes that keep the release are tried before those that do not."""
    blocked = advice.closest(ranked)
    keeping: list[Change] = [
        *([_new_venv] if rules.venv_suits_request(s) else []),  # another Python was asked for
        *([_any_python] if s.request.python else []),
        *([_any_device] if s.request.device == "gpu" else []),
        *([_new_venv] if s.venv and not rules.venv_suits_request(s) else []),
        *([lambda s: _our_pins(s, blocked)] if blocked and rules.pins_agree(s, blocked.build) else []),
    ]
    subsets = [subset for size in range(len(keeping) + 1) for subset in combinations(keeping, size)]
    for subset in subsets[1:]:
        changed = _apply(s, subset)
        if choose.choice(changed):
            return changed.request
    for subset in subsets:
        if request := _other_release(_apply(s, subset), blocked):
            return request
    return None


def _apply(s: Situation, changes: tuple[Change, ...]) -> Situation:
    for change in changes:
        s = change(s)
    return s


def _asking(s: Situation, request: Request, **goal: object) -> Situation:
    wants = override(s.goal.wants, request.overrides, s.matrix)
    return Situation(s.machine, replace(s.goal, request=request, wants=wants, **goal), s.matrix)


def _any_python(s: Situation) -> Situation:
    return _asking(s, replace(s.request, python=None), python_spec="", python_path=None)


def _any_device(s: Situation) -> Situation:
    return _asking(s, replace(s.request, device=None))


def _new_venv(s: Situation) -> Situation:
    pythons = tuple(replace(python, packages=None) for python in s.pythons)
    beside = (s.request.venv or ".venv").rstrip("/\\") + "-new"
    return _asking(
        Situation(replace(s.machine, pythons=pythons), s.goal, s.matrix), replace(s.request, venv=beside)
    )


def _our_pins(s: Situation, blocked: Option) -> Situation:
    """Override each pin that the nearest build cannot live with."""
    needs = {reason.facts["name"]: reason.facts["needs"] for reason in rules.pin_conflicts(s, blocked.build)}
    specs = [
        f"{name}=={blocked.pins[name]}" if name in blocked.pins else line for name, line in needs.items()
    ]
    return _asking(s, replace(s.request, overrides=(*s.request.overrides, *specs)))


def _other_release(s: Situation, blocked: Option | None) -> Request | None:
    """The working release nearest to the one that was asked for."""
    pinned = [want for want in s.goal.wants.wants if want.name in s.matrix.names]
    wants = replace(s.goal.wants, wants=tuple(want for want in s.goal.wants.wants if want not in pinned))
    request = replace(s.request, tensorflow=None, as_of=None, wheel=None)
    goal = replace(s.goal, request=request, wants=wants, release="", wheel=None, wheel_builds=())
    working = [
        one.build.version
        for one in choose.options(Situation(s.machine, goal, s.matrix))
        if not one.rejections
    ]
    if not working:
        return None
    spec = s.release_spec(s.builds[0]) if s.builds else ""
    asked = blocked.build.version if blocked else _named_in(spec) or max(working, key=version)
    release = version(min(working, key=lambda other: _distance(asked, other))).base_version
    if pinned:
        return replace(request, overrides=(*request.overrides, f"tensorflow=={release}"))
    return replace(request, tensorflow=release)


def _named_in(spec: str) -> str | None:
    named = (one.version.removesuffix(".*") for one in specifier(spec) if one.operator != "===")
    return next(named, None)


def _distance(asked: str, other: str) -> tuple[int, int, int]:
    (major, minor), (other_major, other_minor) = numbers(series(asked)), numbers(series(other))
    apart = abs(minor - other_minor) if major == other_major else other_minor * (other_major - major)
    return abs(major - other_major), apart, -numbers(other)[-1]
