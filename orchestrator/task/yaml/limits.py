"""How much a task file may hold. Real tasks are far smaller; these keep a wrong file quick."""

MAX_FILE_BYTES = 1024 * 1024
# Escapes can triple a goal, and the resolved task that quotes it must still load.
MAX_GOAL_FILE_BYTES = MAX_FILE_BYTES // 4
MAX_DEPTH = 20
# Both are counted with every alias expanded.
MAX_VALUES = 10_000
MAX_CHARACTERS = MAX_FILE_BYTES
MAX_PROBLEMS = 20
