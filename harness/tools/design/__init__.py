"""The design role: studying references, having concepts offered, and pinning one."""
