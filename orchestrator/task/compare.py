from orchestrator.task.section import Section


class Compare(Section):
    pass
