"""task.yaml, from bytes to a validated Task. `load` is the way in, and `schema` lists the keys.

Nothing is imported here, so that `units` can be used without paying for pydantic.
"""
