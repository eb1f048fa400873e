"""One fine-tune: its data as tokens, its phases and its loop."""
