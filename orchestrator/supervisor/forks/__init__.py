"""Rounds in which several lanes work apart, and one goes on."""

from orchestrator.supervisor.forks.rounds import clear_away, open_round, play_round

__all__ = ["clear_away", "open_round", "play_round"]
