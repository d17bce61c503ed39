from orchestrator.task.section import Section


class Schedule(Section):
    pass
