"""Compiles the pipelines' kernels once, or else every test process would, all at the same time."""

from concurrent.futures import ProcessPoolExecutor

from wakeline.api.pipelines import pipeline_named
from wakeline.runtime.warm_up import warm_up


def compile_kernels(name):
    warm_up(pipeline_named(name))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(compile_kernels, ["air", "space", "sea"]))
