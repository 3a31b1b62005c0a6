"""From a request to a venv that has been seen to train: keep what works, else try the best options."""

import logging
from contextlib import suppress
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from compat_matrix import Build
from tfpick.env import current
from tfpick.env.options import Options
from tfpick.env.record import Record, read_record, record_file
from tfpick.env.venv import Venv
from tfpick.findings import Reason
from tfpick.plan import advice
from tfpick.plan.option import Device
from tfpick.plan.plan import NothingFits, Plan, make_plan
from tfpick.plan.situation import Situation
from tfpick.units import some
from tfpick.versions import series, split

log = logging.getLogger("tfpick")


class Installed(Struct, frozen=True):
    venv: Venv
    changed: bool  # or, on a dry run, would be
    build: Build
    device: Device
    plan: Plan | None = None  # None when the venv was kept as it is
    verified: bool = False  # False when nothing has changed since the last verification

    def to_json(self) -> dict[str, Any]:
        build = self.build
        kept = {
            "package": build.package,
            "version": build.version,
            "source": build.source,
            "device": self.device,
        }
        return (self.plan.to_json() if self.plan else {"format": 1, "choice": kept, "findings": []}) | {
            "changed": self.changed,
            "verified": self.verified,
            "venv": str(self.venv.path),
            "python": str(self.venv.python),
        }


def install(venv: Venv, s: Situation, options: Options) -> Installed:
    if reason := venv.moved():
        raise reason.error()
    plan = make_plan(s)
    if not options.repair and (kept := _keep(venv, plan, dry_run=options.dry_run)):
        return kept
    if options.dry_run and plan.choice:
        return Installed(venv, True, plan.choice.build, plan.choice.device, plan)
    return _install_first_that_runs(venv, plan, options)


def _keep(venv: Venv, plan: Plan, *, dry_run: bool) -> Installed | None:
    """The venv as it is, if that meets the request and works."""
    s, record = plan.situation, read_record(venv)
    build = current.installed_build(venv, s, record)
    if not build or not current.meets_request(plan, build, record):
        return None
    planned = plan.choice if plan.choice and plan.choice.build.version == build.version else None
    if not record and not planned and s.request.device == "gpu":
        return None
    device = record.device if record else planned.device if planned else "cpu"
    if (planned or build.source == "file") and current.is_as_verified(venv, build, record):
        return Installed(venv, False, build, device)

    from tfpick.env.verify import verify

    log.info("Checking the TensorFlow that is in %s", venv.path)
    wanted = [want.name for want in s.wants(build) if want.name and not (want.constraint or want.optional)]
    verification = verify(venv.python, device, [name for name in wanted if name not in s.matrix.names])
    if not verification.ok:
        log.info("It does not work. %s", verification.problem)
        return None
    if record and not dry_run:
        _note_changes(venv, s, record)
    return Installed(venv, False, build, device, verified=True)


def _note_changes(venv: Venv, s: Situation, record: Record) -> None:
    """After the user's own changes have been seen to work."""
    now = (s.venv and s.venv.packages) or {}
    if not (changed := sorted({name for name, _ in now.items() ^ record.packages.items()})):
        with suppress(OSError):
            record_file(venv).touch()  # the same files need no second verification
    elif (venv.path / "pylock.toml").exists():
        log.info("The lock is from before your changes to %s.", some(changed))


def _install_first_that_runs(venv: Venv, plan: Plan, options: Options) -> Installed:
    from tfpick.env.attempt import VerificationFailed, attempt
    from tfpick.resolve.search import resolve_plan

    s, crashed, reinstall = plan.situation, set[tuple[str, str]](), False

    def has_crashed(build: Build) -> Reason | None:
        return Reason("illegal-instruction") if (build.source, series(build.version)) in crashed else None

    while True:
        afresh = reinstall or s.request.upgrade
        plan = _adding_nothing(plan) if options.repair and not afresh else plan
        plan, resolution = resolve_plan(
            plan, venv, options.network, veto=has_crashed, afresh=afresh, fetch=True
        )
        if not plan.choice or not resolution:
            raise NothingFits(plan)
        options.announce(plan)
        build = plan.choice.build
        try:
            changed = attempt(venv, plan, plan.choice, resolution, options, reinstall=reinstall)
            return Installed(venv, changed, build, plan.choice.device, plan, verified=True)
        except VerificationFailed as error:
            if error.stage == "packages":
                raise
            # Windows mostly reports a missing instruction as a DLL that failed to start.
            may_lack_avx = "avx" not in (s.machine.cpu.flags or ())
            if error.cause == "illegal-instruction" or (error.cause == "dll-init-failed" and may_lack_avx):
                log.warning("This CPU cannot run %s. Trying the next build.", advice.describe(build))
                s = _without_avx(s) if crashed or s.machine.cpu.flags is UNSET else s
                crashed.add((build.source, series(build.version)))
            elif (build.version in s.installed.values() or error.cut_short) and not reinstall:
                log.warning(
                    "What the venv has does not work. Trying again with a fresh copy and tested pins."
                )
                reinstall = True
            else:
                raise
            plan = make_plan(s, has_crashed)


def _adding_nothing(plan: Plan) -> Plan:
    """Leave out the pins that a venv does without, such as TensorBoard's. Resolving adds what it needs."""
    s, option = plan.situation, plan.choice
    if not (option and option.pin_set and s.venv and option.build.version in s.installed.values()):
        return plan
    have, needs = s.venv.packages or {}, {split(line)[0] for line in option.build.requires}
    pins = {name: pin for name, pin in option.pin_set.pins.items() if name in have or name in needs}
    if all(have.get(name, pin) == pin for name, pin in pins.items()):
        return plan  # the pins would be installed unresolved, so they must be whole
    lean = replace(option, pin_set=replace(option.pin_set, pins=pins, floating=()))
    return replace(plan, choice=lean, ranked=[lean if one is option else one for one in plan.ranked])


def _without_avx(s: Situation) -> Situation:
    """The flags were unknown, or two builds have belied them."""
    flags = s.machine.cpu.flags or ("sse2", "sse3", "ssse3", "sse4_1", "sse4_2", "popcnt")
    cpu = replace(s.machine.cpu, flags=tuple(flag for flag in flags if not flag.startswith("avx")))
    return Situation(replace(s.machine, cpu=cpu), s.goal, s.matrix)
