# No note: a first instance writes a feature list, and each later one finishes a feature of it.
strategy: blank
checklist: FEATURES.md
done: {review: true}
prompts: {first: progress_first.j2, instance: progress_next.j2}
