"""The built-in pipelines, imported only when one is wanted."""

from importlib import import_module

from wakeline.core.pipeline import Pipeline
from wakeline.errors import InputError

PIPELINES: tuple[str, ...] = ("sea", "air", "space")
_MODULES = {name: f"wakeline.{name}.pipeline" for name in PIPELINES}
_MODULES["outside"] = "wakeline.trace.outside_pipeline"


def pipeline_named(name: str) -> Pipeline:
    if name not in _MODULES:
        raise InputError(
            f"There is no pipeline called {name!r}; choose from {', '.join(_MODULES)}."
        )
    pipeline: Pipeline = import_module(_MODULES[name]).PIPELINE
    return pipeline


def pipeline_writing(topic: str) -> Pipeline:
    names: list[str] = []
    for name in sorted(_MODULES, key=lambda name: not topic.startswith(f"{name}.")):
        pipeline = pipeline_named(name)
        names += [known.name for known in pipeline.topics]
        if topic in names:
            return pipeline
    raise InputError(f"There is no topic called {topic}; there are {', '.join(names)}.")
