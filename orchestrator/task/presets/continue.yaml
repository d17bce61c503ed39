# Never forget: one conversation, summarised only when the model's window is full. The control.
reset: {enabled: false}
