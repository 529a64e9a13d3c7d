"""The only code that moves the target."""
