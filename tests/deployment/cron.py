"""Debian's own cron and crontab, with a private table, and blind to this machine's own jobs."""

import shlex
import subprocess
from contextlib import contextmanager

from tests.deployment.machines import require, run

PRIVATE = """
mount --bind "$0" /var/spool/cron/crontabs
mount --bind /dev/null /etc/crontab
mount -t tmpfs none /etc/cron.d
exec "$@"
"""
# The daemon keeps its lock in /run, and everything that it starts ends with it.
DAEMON = "mount -t tmpfs none /run; exec cron -f"


class Cron:
    def __init__(self, folder):
        require("cron", "crontab")
        folder.mkdir()
        self._inside = ["unshare", "--mount", "sh", "-ec", PRIVATE, str(folder)]
        self.prefix = shlex.join(self._inside)

    def table(self):
        return run(*self._inside, "crontab", "-l")

    def replace_table(self, text):
        run(*self._inside, "crontab", "-", input=f"{text}\n")

    @contextmanager
    def running(self, prefix):
        contained = "unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", DAEMON
        with subprocess.Popen([*prefix, *self._inside, *contained]) as daemon:
            try:
                yield
            finally:
                daemon.kill()
