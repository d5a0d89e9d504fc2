"""What a message means: who spoke, what a call did, and what a command or a todo list says."""
