"""The rules that choose what to start next, with which agent and budget."""
