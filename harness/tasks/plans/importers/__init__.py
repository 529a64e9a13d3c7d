"""Reads the task lists that other tools keep, with one file for each tool."""
