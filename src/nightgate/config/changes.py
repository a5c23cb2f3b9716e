"""Whether a stored run still speaks for the project as it is now."""

from nightgate.config.setup import Setup
from nightgate.config.suite import Suite
from nightgate.errors import UsageError
from nightgate.files.documents import Document
from nightgate.fingerprints import unchanged
from nightgate.records.manifest import Manifest
from nightgate.records.request import RunRequest


def refuse_if_changed(manifest: Manifest, project: Document) -> None:
    origin = manifest.origin
    fix = f"Make a new run with `nightgate run`, or decide that one as stored with `nightgate gate {manifest.id}`."
    if origin is None or not origin.dataset_file:
        raise UsageError(
            f"the latest run, {manifest.id}, was {'made from Python' if origin else 'imported'} "
            f"and does not speak for {project.path.name}",
            fix=fix,
        )
    setup = Setup.of(RunRequest(system_version=origin.system_version, vars=origin.vars), project, None)
    if origin.system != setup.system_digest():
        changed = "system has"
    elif origin.evaluators != setup.project.measurement().digest():
        changed = "evaluators or metrics have"
    elif not unchanged(setup.root, origin.sources):
        changed = "code of the system or of an evaluator has"
    elif (
        origin.dataset_file != setup.dataset_file_digest()
        and origin.dataset != Suite.load(setup.project, setup.root).digest()
    ):
        changed = "dataset has"
    else:
        return
    raise UsageError(f"the {changed} changed since {manifest.id}", fix=fix)
