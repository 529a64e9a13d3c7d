"""Detached jobs, their deadlines and the locks that outlive their launcher. Standard library only."""
