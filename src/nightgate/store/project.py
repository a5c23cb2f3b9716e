"""One project's part of a store: its runs, releases and tags."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Self, TypeVar

from nightgate.errors import StoreError, UsageError
from nightgate.json_text import digest
from nightgate.records.manifest import PLAIN_FORMAT
from nightgate.records.releases import Release
from nightgate.records.run_ids import is_bundle, is_run_id, microseconds_of, new_run_id
from nightgate.store import releases, versioned
from nightgate.store.backend import Files, LocalFiles
from nightgate.store.run import UNPACKED, Run
from nightgate.store.s3 import S3Files

_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")
_TAG = re.compile(r"(?!latest$|run_)[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
# A shorter reference, such as a tag that is not set yet, could match part of a run id by chance.
_SHORTEST_REFERENCE = 4
_HOW_TO_TAG = "Use letters, digits, dots, dashes and underscores, and do not end it in .ngz."

T = TypeVar("T")
_LAYERS: dict[str, dict[str, tuple[str | None, str | None]]] = {}
"""By store and run, the suite and the variant, which never change. No suite need then read the others' runs again."""


@dataclass(frozen=True)
class Store:
    files: Files
    project: str
    has_suites: bool = False
    """Whether the project names its suites. `latest` is then a release."""
    suite: str | None = None
    """With this or `variant`, `runs` and `latest` see only that one's runs."""
    variant: str | None = None

    @classmethod
    def open(cls, location: str, project: str) -> Self:
        """Raises StoreError for a store that a newer Nightgate has written to."""
        folder = folder_name(project)
        files = S3Files.at(location, folder) if "://" in location else LocalFiles(Path(location, folder))
        versioned.store_format(files)
        return cls(files, project)

    def stamp(self, needed: int = PLAIN_FORMAT) -> None:
        versioned.stamp(self.files, needed)

    def runs(self, on_damage: Callable[[StoreError], None] | None = None) -> Iterator[Run]:
        """Newest first. A damaged run raises StoreError, or is passed to `on_damage` and skipped."""

        def is_seen(suite: str | None, variant: str | None) -> bool:
            return self.suite in (None, suite) and self.variant in (None, variant)

        return self._runs(is_seen, on_damage)

    def _runs(
        self, is_wanted: Callable[..., bool], on_damage: Callable[[StoreError], None] | None, up_to: str | None = None
    ) -> Iterator[Run]:
        layers = _LAYERS.setdefault(self.files.locate(""), {})
        for run_id in sorted(self.files.names("runs"), reverse=True):
            if (up_to and run_id > up_to) or (run_id in layers and not is_wanted(*layers[run_id])):
                continue
            try:
                run = Run.read(self.files, run_id)
            except StoreError as error:
                if not on_damage:
                    raise
                on_damage(error)
                continue
            if run:
                layers[run_id] = run.manifest.provenance.suite, run.manifest.provenance.variant
                if is_wanted(*layers[run_id]):
                    yield run

    def lineage(self, run: Run, up_to_it: bool = False) -> Iterator[Run]:
        """The runs of the same whole suite and the same variant, newest first. Damaged ones are skipped."""
        ours = run.manifest.provenance.suite, run.manifest.provenance.variant
        runs = self._runs(lambda *theirs: theirs == ours, lambda error: None, run.id if up_to_it else None)
        return (each for each in runs if not each.manifest.is_subset)

    def releases(self) -> Iterator[Release]:
        """Newest first."""
        for release_id in sorted(self.files.names(releases.FOLDER), reverse=True):
            release = releases.read_release(self.files, release_id)
            if release and self.variant in (None, release.system.variant):
                yield release

    def find_release(self, reference: str, subsets: bool = False) -> Release | None:
        """The release that this names, as `find` reads it. None if it names a run, or if a suite is chosen."""
        latest = _LATEST.fullmatch(reference)
        if self.suite or (latest and not self.has_suites):
            return None
        if not latest:
            return releases.read_release(self.files, self._id_of(reference) or "none")
        if subsets:
            # Whoever looks at results means the last thing that they ran, which may be one suite.
            ids = (key for key, _ in groupby(run.manifest.provenance.release or run.id for run in self.runs()))
            return releases.read_release(self.files, _nth(ids, latest) or "none")
        return _nth((each for each in self.releases() if not each.is_subset), latest)

    def runs_of(self, release: Release) -> dict[str, Run]:
        """By suite. A suite that did not run is left out."""
        return {name: self.get(run_id) for name, run_id in release.runs.items() if run_id}

    def pinned(self, reference: str | None, subsets: bool = False) -> str | None:
        """`latest` as the id of the release that it names now. To each suite, it would be that suite's own last run."""
        if not (reference and is_latest(reference)):
            return reference
        return (self.find_release(reference, subsets) or self.get(reference, subsets)).id

    def find(self, reference: str, subsets: bool = False) -> Run | None:
        """The run with this id, unique prefix or suffix, tag or `latest~N`. `latest` counts subsets only if asked.

        With a suite chosen, a release stands for its run of that suite. With none, naming a release is an error.
        """
        latest = _LATEST.fullmatch(reference)
        found = None if latest else self._id_of(reference)
        run = Run.read(self.files, self._own_run(found) or found) if found else None
        release = None if run else self.find_release(reference, subsets)
        if release:
            fix = f"Choose one with --suite: {', '.join(release.runs)}." if self.has_suites else "Name a newer run."
            raise UsageError(f"'{reference}' is a release, which has a run for each of its suites", fix=fix)
        if latest and self.has_suites and not self.suite:
            alone = (run for run in self.runs() if not run.manifest.provenance.release)
            return _nth(alone, latest) if subsets else None
        if latest:
            return _nth((run for run in self.runs() if subsets or not run.manifest.is_subset), latest)
        if run and self.suite and run.system.suite not in (None, self.suite):
            raise UsageError(f"{run.id} ran the suite '{run.system.suite}', not '{self.suite}'", fix="Name a release.")
        return run

    def get(self, reference: str, subsets: bool = False) -> Run:
        if run := self.find(reference, subsets):
            return run
        place = self.files.locate("")
        if _LATEST.fullmatch(reference) and self.has_suites and not self.suite:
            fix = "`nightgate run` runs every suite. For the run of one, give --suite."
            raise UsageError(f"no release '{reference}' in {place}", fix=fix)
        if self.find(reference, subsets=True):
            fix = "Here `latest` does not count subsets or races. `nightgate run` makes a whole run."
            raise UsageError(f"no run '{reference}' of the whole suite in {place}", fix=fix)
        if self.suite and not is_latest(reference) and replace(self, suite=None).find_release(reference):
            fix = "Name a release that finished it. `nightgate runs` lists them."
            raise UsageError(f"the release '{reference}' has no result for the suite '{self.suite}'", fix=fix)
        chosen = " and ".join(f"'{name}'" for name in (self.suite, self.variant) if name)
        raise UsageError(
            f"no run '{reference}'{chosen and f' of {chosen}'} in {place}",
            fix="`nightgate runs` lists the runs, and `nightgate run` makes one.",
        )

    def _id_of(self, reference: str) -> str | None:
        """The run or release with this id, unique prefix or suffix, or tag."""
        if is_run_id(reference):
            return reference  # In a bucket, each listing is a request.
        if self._holder(reference):
            return self.tagged(reference)
        if is_bundle(reference):
            fix = "Give it to --baseline, or as the second run of `nightgate compare`."
            raise UsageError(f"{reference} names a bundle, which can only be a baseline", fix=fix)
        wanted = reference.upper()
        if len(wanted) < _SHORTEST_REFERENCE:
            return None
        known = {*self._ids(), *self.files.names(UNPACKED)}
        ids = [each for each in known if each.upper().startswith((wanted, f"RUN_{wanted}")) or each.endswith(wanted)]
        if len(ids) > 1:
            raise UsageError(f"'{reference}' matches {len(ids)} runs", fix="Give more of the id.")
        return ids[0] if ids else None

    def _ids(self) -> list[str]:
        return [*self.files.names("runs"), *self.files.names(releases.FOLDER)]

    def _own_run(self, release_id: str) -> str | None:
        release = releases.read_release(self.files, release_id) if self.suite else None
        return release.runs.get(self.suite or "") if release else None

    def tags(self) -> dict[str, str]:
        return {tag: run_id for tag in sorted(self.files.names("tags")) if (run_id := self.tagged(tag))}

    def tagged(self, tag: str) -> str | None:
        """The run or release that has the tag. With a suite chosen, that release's run of the suite."""
        holder = self._holder(tag)
        return self._own_run(holder) if holder and self.suite else holder

    def _holder(self, tag: str) -> str | None:
        content = self.files.read(f"tags/{tag}") if is_tag(tag) else None
        return content.decode().strip() if content else None

    def tag(self, run: Run, tag: str, promoted: bool = False) -> None:
        """A person's tag makes the run its own anchor. A promoted run keeps the anchor of the run that it follows."""
        if run.system.suite:
            release = run.manifest.provenance.release
            fix = f"Tag its release, {release}." if release else "`nightgate run` runs every suite. Tag that."
            raise UsageError(f"{run.id} ran only the suite '{run.system.suite}', so it cannot be tagged", fix=fix)
        self._move_tag(tag, run.id, [run], promoted)

    def tag_release(self, release: Release, tag: str, promoted: bool = False) -> None:
        unrun = [name for name, run_id in release.runs.items() if not run_id]
        if unrun:
            raise UsageError(f"{release.id} did not run the suite '{unrun[0]}', and only a complete run can be tagged")
        self._move_tag(tag, release.id, [*self.runs_of(release).values()], promoted)

    def _move_tag(self, tag: str, to: str, runs: Sequence[Run], promoted: bool) -> None:
        if not is_tag(tag):
            raise UsageError(f"'{tag}' cannot be a tag", fix=_HOW_TO_TAG)
        for run in runs:
            run.refuse_subset("tagged")
            run.refuse_unpacked("tagged")
            if not run.manifest.complete:
                raise UsageError(f"{run.id} is {run.manifest.status}, and only a complete run can be tagged")
        for run in runs:
            holder = replace(self, suite=run.system.suite).tagged(tag) if promoted else None
            anchor = (self.anchor(tag, holder) or holder) if holder else run.id
            self.files.write(f"anchors/{tag}/{run.id}", anchor.encode())
        # One write, so that a release takes the tag whole or not at all.
        self.files.write(f"tags/{tag}", to.encode())

    def anchor(self, tag: str, run_id: str) -> str | None:
        """The run that a person had last given this tag when the tag reached `run_id`, or a bundle's anchor."""
        name = f"{UNPACKED}/{run_id}/anchor" if is_bundle(tag) else f"anchors/{tag}/{run_id}"
        content = self.files.read(name) if is_tag(tag) or is_bundle(tag) else None
        return content.decode() if content else None

    def new_run_id(self) -> str:
        return new_run_id(after=max(self._ids(), key=microseconds_of, default=""))


def is_latest(reference: str) -> bool:
    """Whether it is `latest` or `latest~N`."""
    return bool(_LATEST.fullmatch(reference))


def _nth(newest_first: Iterator[T], latest: re.Match[str]) -> T | None:
    return next(islice(newest_first, int(latest[1] or 0), None), None)


def is_tag(name: str) -> bool:
    return bool(_TAG.fullmatch(name)) and not is_bundle(name)


def folder_name(project: str) -> str:
    """The project's name if it is safe in a path, or else a slug with a digest that makes it unique."""
    slug = re.sub(r"[^a-z0-9]+", "-", project.lower()).strip("-")[:60]
    return slug if slug == project else f"{slug}_{digest(project)[:10]}"
