"""A child can select, whatever its parent's other threads were doing at the fork."""

import subprocess
import sys
from pathlib import Path

import ctxsvc

PROGRAM = """
import itertools, os, signal, sys, threading, time
import ctxsvc
from ctxsvc.base import locks

def select(number):
    messages = [{"role": "user", "content": f"w{number}x{n} refund"} for n in range(20)]
    return ctxsvc.select(messages, query=f"w{number}x3", max_tokens=100).kept

def keep_selecting():
    for number in itertools.count():
        select(number)

def child_selects():
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(3 not in select("child"))
    return os.waitpid(child, 0)[1] == 0

def hold(lock, held):
    with lock:
        held.set()
        time.sleep(0.05)

select("first")
sys.setswitchinterval(1e-5)
threading.Thread(target=keep_selecting, daemon=True).start()
assert all(child_selects() for _ in range(10))
# Chance seldom finds a lock held, so each is held in turn.
for lock in list(locks._locks):
    threading.Thread(target=hold, args=(lock, held := threading.Event())).start()
    held.wait()
    assert child_selects()
print(len(locks._locks) >= 2, flush=True)
os._exit(0)
"""


def test_a_fork_beside_a_selection_or_a_held_lock():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


def test_every_lock_is_one_that_a_fork_waits_for():
    root = Path(ctxsvc.__file__).parent
    # In Python 3.11 `cached_property` has a lock too.
    makers = {
        file.relative_to(root).as_posix()
        for file in root.rglob("*.py")
        if any(
            text in file.read_text() for text in ("threading.Lock()", "RLock", "cached_property")
        )
    }
    # These belong to one open stream, and no stream outlives a fork.
    of_streams = "blocking_transport", "blocking_select_stream", "select_queue"
    assert makers == {"base/locks.py", *(f"client/{name}.py" for name in of_streams)}
