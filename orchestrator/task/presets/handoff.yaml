# Like memento, with a fuller note that includes decisions and next steps.
note:
  max_tokens: 2000
  sections: [Goal, State, Decisions, Pitfalls, Next steps, How to verify]
prompts: {instance: handoff.j2}
