"""Selects the inherited variables that a check's result may depend on."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

_TRANSIENT = (
    *("_", "PWD", "OLDPWD", "SHLVL", "PS1", "COLUMNS", "LINES", "LS_COLORS", "TMPDIR", "HARNESS_PORT", "HARNESS_JUNIT"),
    *("TERM", "TERM_*", "COLORTERM", "COLORFGBG", "TMUX", "TMUX_PANE", "STY", "WINDOW", "WINDOWID", "ZELLIJ*"),
    *("ITERM_*", "KITTY_*", "WEZTERM_*", "ALACRITTY_*", "GHOSTTY_*", "KONSOLE_*", "GNOME_TERMINAL_*", "WT_*"),
    *("VSCODE_*", "SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "GPG_TTY"),
    *("DISPLAY", "XAUTHORITY", "XDG_SESSION_*", "XDG_VTNR", "DBUS_SESSION_BUS_ADDRESS", "SECURITYSESSIONID"),
    *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "XPC_*", "WSL_INTEROP", "STARSHIP_SESSION_KEY"),
    *("GITHUB_RUN_*", "CI_JOB_ID", "CI_PIPELINE_ID", "BUILD_ID", "BUILD_NUMBER"),
)
"""They differ with each run, login or terminal, and say nothing about the project."""


def select_stable_variables(variables: Mapping[str, str], pass_env: Iterable[str]) -> dict[str, str]:
    """Return the variables that `pass_env` names, less those that differ with each run or terminal."""

    def is_among(name: str, patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    return {
        name: value for name, value in variables.items() if is_among(name, pass_env) and not is_among(name, _TRANSIENT)
    }
