"""Runs the tool as a shell would have: with this process's terminal, files and signals."""

import asyncio
import os
import signal
import subprocess

_FROM_KEYBOARD = signal.SIGINT, signal.SIGQUIT
_PASSED_ON = *_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2


async def run(command: list[str], environment: dict[str, str]) -> int:
    """Gives the exit code, or 128 and the signal that ended it. No signal stops this process."""

    def pass_on(number: int) -> None:
        # The terminal has sent the tool its own Ctrl-C, and a second would make some tools quit.
        if not (number in _FROM_KEYBOARD and _is_in_foreground()):
            tool.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, and so for the tool too
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    tool = subprocess.Popen(command, env=environment, close_fds=False)
    code = await asyncio.to_thread(tool.wait)
    return 128 - code if code < 0 else code


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
