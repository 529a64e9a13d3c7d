"""Studies reference designs, has concepts offered, and pins the one that the owner chooses."""
