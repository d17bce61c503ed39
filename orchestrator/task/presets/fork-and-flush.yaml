# Three times, four fresh contexts race from the leader's files; the winner goes on.
strategy: continue
fork: {lanes: 4, at: [0%, 33%, 66%], share: 6%}
