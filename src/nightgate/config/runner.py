"""The `runner` block of the project file."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import model_validator

from nightgate.errors import UsageError
from nightgate.settings import Name, Settings, Text


class Runner(Settings):
    """What runs the mapped tasks."""

    type: Literal["threads", "dask"] = "threads"
    address: Name | None = None
    """The Dask scheduler, such as `tcp://scheduler:8786`."""
    folder: Text = "."
    """The project's folder on each Dask worker, if it is not the one that the worker was started in."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.type == "dask" and not self.address:
            raise ValueError("a Dask runner needs its scheduler; add `address: tcp://HOST:8786`")
        if self.type != "dask" and (self.address or self.folder != "."):
            raise ValueError("`address` and `folder` are for Dask; add `type: dask`")
        return self

    def require_extra(self) -> None:
        if self.type == "dask" and not find_spec("prefect_dask"):
            raise UsageError("a Dask runner needs the dask extra", fix='In Nightgate\'s folder, pip install ".[dask]"')
