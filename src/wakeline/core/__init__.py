"""Topics, stages, pipelines, lineage and the clock. Nothing here does I/O."""
