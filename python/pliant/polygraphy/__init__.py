"""A runner for Polygraphy. `polygraphy run` finds its `--pliant` flag through an entry point."""

from pliant.polygraphy.runner import PliantRunner

__all__ = ["PliantRunner"]
