"""Many pairs by many metrics: resumable, on any executor, with a table and a report at the end."""

from repscope.study._run import run_study

__all__ = ["run_study"]
