import fcntl
import multiprocessing
import time

import pytest

from denn.core import locks
from denn.core.errors import DennError


def hold_workflow_lock(acquired_event):
    with locks.acquire_workflow_lock():
        acquired_event.set()
        time.sleep(60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("file_system", ["local", "nfs"])
def test_the_workflow_lock_excludes_others_until_its_process_is_killed(
    project_directory, monkeypatch, file_system
):
    if file_system == "nfs":
        # NFS emulates flock with a POSIX lock, which needs a file opened in the matching mode.
        monkeypatch.setattr(fcntl, "flock", fcntl.lockf)
    context = multiprocessing.get_context("fork")
    acquired_event = context.Event()
    holder = context.Process(target=hold_workflow_lock, args=(acquired_event,))
    holder.start()
    try:
        assert acquired_event.wait(30)
        with pytest.raises(DennError, match="holds the lock"), locks.acquire_workflow_lock():
            pass
    finally:
        holder.kill()
        holder.join()
    with locks.try_acquire_lock(locks.WORKFLOW_LOCK_PATH) as acquired:
        assert acquired
