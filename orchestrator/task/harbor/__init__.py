"""A Harbor task folder, as the lowest layer of an ordinary task. Nothing else knows of Harbor."""

from orchestrator.task.harbor.translation import FILE, ask_for_the_rest, keep_tests_apart, translate

__all__ = ["FILE", "ask_for_the_rest", "keep_tests_apart", "translate"]
