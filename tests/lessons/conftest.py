from tests.schedule.conftest import hook, nights

__all__ = ["hook", "nights"]
