"""The official and community builds, described from their files and the curated rules."""

from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from msgspec.structs import replace
from packaging.utils import parse_wheel_filename

from compat_matrix import Build, Cuda, Matrix, Part
from compat_matrix.scope import numbers
from scripts.matrix import index
from scripts.matrix.curated import COMMUNITY, NVIDIA, TENSORFLOW, CommunityBuild, Compiled, covering
from scripts.matrix.resolve import Wheel, wheels
from scripts.matrix.target import Target, dotted, requirement, tag_floor

STUB_BYTES = 1 << 20  # a smaller wheel holds no code, and only requires another distribution


def official_wheels(platform: str) -> list[tuple[str, Wheel]]:
    """Each wheel with its package, oldest release first."""
    found = [
        (package, wheel)
        for package in TENSORFLOW.packages
        for wheel in wheels(package).values()
        if wheel.file.size > STUB_BYTES
        and not wheel.version.is_prerelease
        and wheel.version.release >= numbers(TENSORFLOW.first_release)
        and numbers(_python(wheel.file.filename)) >= numbers(TENSORFLOW.first_python)
        and Target(platform, _python(wheel.file.filename)).floor(wheel.tags) is not None
        and not (package == "tensorflow-gpu" and platform.startswith("macos"))  # macOS has no CUDA any more
    ]
    return sorted(found, key=lambda item: (item[1].version, numbers(_python(item[1].file.filename))))


def unknown_releases(matrix: Matrix) -> list[str]:
    """Those that the index has a wheel of, and the matrix has none."""
    found = {wheel.version for platform in matrix.platforms for _, wheel in official_wheels(platform)}
    return [str(release) for release in sorted(found) if str(release) not in matrix.releases]


def official(platform: str, package: str, wheel: Wheel) -> Build:
    file = wheel.file
    target = Target(platform, _python(file.filename))
    contents = index.contents(file)
    build = Build(
        package=package,
        version=str(wheel.version),
        source="official",
        python=target.python,
        platform=platform,
        parts=(Part(file.filename, f"sha256:{file.hashes['sha256']}", file.size),),
        requires=_requires(target, contents),
        unpacked_bytes=contents.unpacked_bytes,
        longest_path=contents.longest_path,
        min_os=dotted(target.floor(wheel.tags) or ()),
    )
    for glibc in covering(TENSORFLOW.glibc, build):
        build = replace(build, min_os=glibc.version)
    if platform.endswith("x86_64"):
        rule = covering(TENSORFLOW.cpu, build)[-1]
        flags = rule.instructions or TENSORFLOW.variants[rule.variant]
        build = replace(build, variant=rule.variant, instructions=flags)
    return _with_runtimes(
        build, covering(NVIDIA.compiled, build) if covering(NVIDIA.gpu_builds, build) else []
    )


@cache
def published(release: str) -> str:
    """The day of a release's first file."""
    files = (wheel for package in TENSORFLOW.packages for wheel in wheels(package).values())
    return min(wheel.file.upload_time for wheel in files if str(wheel.version) == release)[:10]


def community(platform: str) -> Iterator[Build]:
    for listed in COMMUNITY.builds:
        wheel_name = PurePosixPath(listed.path).with_suffix(".whl").name
        package, version, _, tags = parse_wheel_filename(wheel_name)
        if all(tag_floor(platform, tag.platform) is None for tag in tags):
            continue
        target = Target(platform, _python(wheel_name))
        contents = index.contents(_counterpart(version.public, target.python, gpu=listed.cuda is not None))
        build = Build(
            package=package,
            version=str(version),
            source="community",
            python=target.python,
            platform=platform,
            parts=_community_parts(listed),
            requires=_requires(target, contents),
            unpacked_bytes=contents.unpacked_bytes,
            longest_path=contents.longest_path,
            variant=listed.variant,
            instructions=TENSORFLOW.variants[listed.variant],
        )
        yield _with_runtimes(build, [listed.cuda] if listed.cuda else [])


def _community_parts(listed: CommunityBuild) -> tuple[Part, ...]:
    return tuple(
        Part(listed.path + ("" if listed.path.endswith(".whl") else f".{number:03}"), f"git-blob:{blob}")
        for number, blob in enumerate(listed.blobs, 1)
    )


def _counterpart(version: str, python: str, gpu: bool) -> index.File:
    """The official Windows wheel of the same release, whose metadata stands in for a community wheel's."""
    same = [
        wheel.file
        for package in ("tensorflow", "tensorflow-cpu", "tensorflow-gpu")
        for wheel in wheels(package).values()
        if str(wheel.version) == version and wheel.file.filename.endswith("win_amd64.whl")
    ]
    return max(same, key=lambda file: (_python(file.filename) == python, file.size if gpu else -file.size))


def _python(wheel_name: str) -> str:
    tag = wheel_name.split("-")[-3]
    return f"{tag[2]}.{tag[3:]}"


def _requires(target: Target, contents: index.Contents) -> tuple[str, ...]:
    lines = target.applicable(contents.requires)
    return tuple(line for line in lines if requirement(line).name not in TENSORFLOW.packages)


def _with_runtimes(build: Build, compiled: list[Compiled]) -> Build:
    if build.platform.startswith("windows"):
        build = replace(build, vc_runtime=covering(TENSORFLOW.vc_runtime, build)[-1].version)
    if not compiled:
        return build
    version = [rule.version for rule in compiled if rule.version][-1]
    cuda = Cuda(
        version=version,
        cudnn=[rule.cudnn for rule in compiled if rule.cudnn][-1],
        capabilities=[rule.capabilities for rule in compiled if rule.capabilities][-1],
        max_capability=next(row.cards[1] for row in NVIDIA.toolkits if row.version == version),
        optional=bool(covering(NVIDIA.optional, build)),
    )
    return replace(build, cuda=cuda)
