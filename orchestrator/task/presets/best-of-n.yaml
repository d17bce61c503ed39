# Four independent attempts share the budget, and the best is picked.
strategy: continue
fork: {lanes: 4, at: [0%], share: 25%}
