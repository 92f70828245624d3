"""Celery carries only task ids. SQL is the truth, so a lost or repeated message does no harm."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import structlog
from celery import Celery
from kombu import Queue
from kombu.transport import sqlalchemy as sql_transport

RUN_TASK = "fde.run"
QUICK, CPU, GPU = QUEUES = "quick", "cpu", "gpu"
EMBEDDED = "sqla+sqlite:///"
REDIS_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 10, "socket_keepalive": True}

# As a transport option, this would reach SQLAlchemy and crash the worker.
sql_transport.Transport.polling_interval = 0.025


class Broker:
    def __init__(self, url: str) -> None:
        self._file = Path(url.removeprefix(EMBEDDED)) if url.startswith(EMBEDDED) else None
        self.celery = Celery("fde", broker=url, set_as_current=False, fixups=[])
        self.celery.conf.update(
            task_queues=[Queue(name, routing_key=name) for name in QUEUES],
            task_default_queue=QUICK,
            task_acks_late=True,
            task_ignore_result=True,
            task_publish_retry=False,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options={"max_retries": 1}
            | ({"connect_args": {"timeout": 60}} if self._file else REDIS_TIMEOUTS),
        )
        self._sender = ThreadPoolExecutor(1, "send")

    def send(self, task_id: str, queue: str) -> None:
        """Returns at once, so that a broker that is down does not hold up a request."""
        self._sender.submit(self._send, task_id, queue)

    def _send(self, task_id: str, queue: str) -> None:
        try:
            self.celery.send_task(RUN_TASK, (task_id,), queue=queue)
        except Exception as error:  # The reconciler sends it again.
            structlog.get_logger().warning("send_failed", task=task_id, error=type(error).__name__)

    def declare_queues(self) -> None:
        """The embedded broker makes its tables on first use, and two processes would race for that."""
        if self._file is not None:
            with closing(sqlite3.connect(self._file)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            with self.celery.connection_for_write() as connection:
                for queue in self.celery.conf.task_queues:
                    queue(connection.default_channel).declare()

    def forget_delivered(self) -> None:
        if self._file is not None:
            with closing(sqlite3.connect(self._file, timeout=60)) as connection, connection:
                connection.execute("DELETE FROM kombu_message WHERE NOT visible")

    def check(self) -> None:
        with self.celery.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
