"""What a `Conversation` keeps on disk: its transcript and its notes."""
