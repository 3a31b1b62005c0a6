"""Everything that the command line does, as typed functions. Each imports what it needs, to start quickly."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from tfpick.detect import detect as probe
from tfpick.env.transaction import recover
from tfpick.env.venv import Venv
from tfpick.errors import InputError
from tfpick.folders import is_admin
from tfpick.machine import Machine
from tfpick.plan.plan import Plan, make_plan
from tfpick.plan.request import Request
from tfpick.situate import goal_and_matrix, network_for, situate, usable_venv, with_newer

if TYPE_CHECKING:
    from tfpick.diagnose.diagnosis import Diagnosis
    from tfpick.diagnose.repair import Repaired
    from tfpick.env.clean import Item
    from tfpick.env.install import Installed
    from tfpick.findings import Finding
    from tfpick.lab.bundle import Bundled
    from tfpick.lab.survey import Survey
    from tfpick.plan.listing import Row


def detect(venv: str | None = None) -> Machine:
    """This machine, with the Python of `venv` first."""
    recover(Venv.named(venv))
    return probe(Venv.named(venv).path)


def plan(request: Request = Request(), machine: Machine | None = None, *, resolve: bool = False) -> Plan:
    """What `install` would do on `machine`, or here. `resolve` uses the network for the user's packages."""
    request = request.checked()
    target = _checked(machine) or usable_venv(request.venv)
    made = make_plan(situate(request, target))
    if not resolve:
        return made
    from tfpick.resolve.search import resolve_plan

    venv = target if isinstance(target, Venv) else None
    with _readable_by_all():  # a later install links to what this caches
        return resolve_plan(made, venv, network_for(made.situation.goal, venv), afresh=request.upgrade)[0]


def install(
    request: Request = Request(),
    *,
    installer: Literal["uv", "pip"] | None = None,
    confirm: Callable[[str], bool] = lambda question: False,
    announce: Callable[[Plan], None] = lambda plan: None,
    dry_run: bool = False,
    repair: bool = False,
) -> "Installed":
    """Carry out the plan and verify it. `confirm` is asked before a third party's build is downloaded."""
    from tfpick.env import kernel
    from tfpick.env.install import install
    from tfpick.env.options import Options

    request = request.checked()
    if installer not in (None, "uv", "pip"):
        raise InputError(f"The installer is uv or pip, not {installer!r}.")
    venv = usable_venv(request.venv)
    s = situate(request, venv)
    with _readable_by_all():
        options = Options(network_for(s.goal, venv), installer, confirm, announce, dry_run, repair)
        result = install(venv, s, options)
        if request.kernel and not (dry_run and result.changed):
            registered = kernel.register(venv, request.kernel, dry_run=dry_run)
            result = replace(result, changed=result.changed or registered)
    return result


def list_builds(machine: Machine | None = None, tensorflow: str | None = None) -> "list[Row]":
    """The builds for this machine's platform, and whether each runs on it."""
    from tfpick.plan.listing import rows

    return rows(situate(Request(tensorflow=tensorflow).checked(), _checked(machine) or probe()))


def survey(profiles: Sequence[str | Path], request: Request = Request(), *, common: bool = False) -> "Survey":
    """What each machine gets. With `common`, all get the newest release that all can run."""
    from tfpick.lab import survey

    machines = survey.read_profiles(profiles)
    goal, matrix = with_newer(*goal_and_matrix(request.checked()), machines.names)
    goal = survey.with_common_release(machines, goal, matrix) if common else goal
    found = survey.survey(machines, goal, matrix)
    shared = common and any(group.outcome.package for group in found.groups)
    return replace(found, common=goal.request.tensorflow if shared else None)


def bundle(
    folder: str | Path,
    profiles: Sequence[str | Path] | None,
    request: Request = Request(),
    *,
    common: bool = False,
    confirm: Callable[[str], bool] = lambda question: False,
) -> "Bundled":
    """Gather what the machines in `profiles` need: this machine with none, and a survey kit with None."""
    from tfpick.lab import memory, survey
    from tfpick.lab.bundle import make_bundle

    machines = (
        survey.read_profiles(profiles)
        if profiles
        else survey.profiles_of([] if profiles is None else [probe()])
    )
    folder, request = Path(folder).absolute(), replace(request.checked(), venv=None, bundle=None, preset=())
    request = request if profiles is None else memory.with_earlier(request, folder, common=common)
    goal, matrix = with_newer(*goal_and_matrix(request), machines.names)
    goal = survey.with_common_release(machines, goal, matrix) if common else goal
    with _readable_by_all():
        return make_bundle(folder, machines, goal, matrix, network_for(goal, None), confirm)


def doctor(environment: str | None = None) -> "Diagnosis":
    """Examine a venv, a conda environment or a Python. It changes nothing, but undoes a killed install."""
    from tfpick.diagnose.doctor import examine
    from tfpick.diagnose.environment import locate

    recover(Venv.named(environment))
    return examine(locate(environment))


def repair(
    diagnosis: "Diagnosis",
    *,
    confirm: Callable[[str], bool] = lambda question: False,
    bundle: str | None = None,
) -> "Repaired":
    """Mend a venv, once `confirm` agrees to the changes that it is shown; from `bundle`, if that can."""
    from tfpick.diagnose.repair import repair

    def mend(request: Request, **options: Any) -> "Installed":
        with suppress(InputError):  # the bundle may be on a stick that is not plugged in
            if bundle and plan(bundled := replace(request, bundle=bundle)).choice:
                request = bundled
        return install(request, **options)

    return repair(diagnosis, mend, confirm)


def explain(log: str, machine: Machine | None = None) -> "list[Finding]":
    """The likely causes of the error in `log`, on `machine` or here."""
    from tfpick.diagnose.explain import explain

    if not isinstance(log, str):
        raise InputError(f"The log must be text, not {type(log).__name__}.")
    return explain(log, _checked(machine) or detect())


def clean(*, dry_run: bool = False) -> "list[Item]":
    """Free the cache, and each fetched Python that no venv uses. Gives those too that are kept."""
    from tfpick.env.clean import free, survey

    items = survey()
    if not dry_run:
        free(item for item in items if not item.used_by)
    return items


def _checked(machine: Machine | None) -> Machine | None:
    if not isinstance(machine, Machine | None):
        raise InputError(f"{machine!r} is no Machine.", hint="`tfpick.profile.read_profile` reads a profile.")
    return machine


@contextmanager
def _readable_by_all() -> Iterator[None]:
    """What an administrator makes is for other users, whatever the administrator's umask."""
    before = os.umask(0o022) if is_admin() else None
    try:
        yield
    finally:
        if before is not None:
            os.umask(before)
