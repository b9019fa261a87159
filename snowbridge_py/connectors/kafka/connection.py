"""Makes a Kafka client, and checks at the start that the brokers know its topics."""

import re
import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from snowbridge_py.connectors.kafka.settings import KafkaSettings
from snowbridge_py.plugin import AccessReport
from snowbridge_py.support.errors import FatalError
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage

_OUTAGE_SECONDS = 10
_STATISTICS_MILLIS = 2000
_CONNECT_SECONDS = 10
_TOPIC_SECONDS = 3
# The statistics are not always JSON, since librdkafka does not escape the names in them.
_BROKER_IS_UP = re.compile(r'"source": *"(?!internal)\w+", *"state": *"UP"')


class KafkaConnection:
    """Makes a client, and keeps what librdkafka reports about its brokers."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._warnings: RareWarnings | None = None
        self._last_error: KafkaError | None = None
        self._down_since: float | None = None
        self.fatal_error: str | None = None
        self._next_token: Callable[[object], object] | None = None

    def open(self, topics: list[str], **callbacks: Callable[..., None]) -> Any:
        """Blocks until the brokers answer and know the topics. Raises FatalError."""
        settings = self._settings
        try:
            ours = settings.connection_properties() | settings.client_properties() | callbacks
            if settings.uses_tokens:
                from snowbridge_py.connectors.kafka.tokens import BearerTokens  # This module is slow to import.

                self._next_token = self._next_token or BearerTokens(settings).for_librdkafka
                ours["oauth_cb"] = self._next_token
            watching = {
                "error_cb": self._on_error,
                "stats_cb": self._on_statistics,
                "statistics.interval.ms": _STATISTICS_MILLIS,
            }
            client = settings.client_class(ours | settings.extra_config | watching)
        except KafkaException as error:
            raise FatalError(f"cannot make a Kafka client: {error.args[0].str()}") from None
        for topic in topics:
            self._wait_for(client, topic)
        self._warnings = RareWarnings()
        return client

    def check(self, topics: list[str], report: AccessReport) -> None:
        """Blocks. It lists all topics, since asking for one by name can make the brokers create it."""
        report.advice = "mend the brokers' addresses, the TLS options or the credentials"
        client, start = self.open([]), time.monotonic()
        self._warnings = None
        while not (metadata := self._metadata(client, None, start)):
            time.sleep(0.1)
        report.passed.append(f"Kafka at {self._settings.brokers} answers")
        for topic in topics:
            if topic not in metadata.topics:
                advice = "create it, or let the user describe it, unless the brokers create topics on demand"
                report.faults.append(f'Kafka does not list the topic "{topic}"; {advice}')
            elif error := metadata.topics[topic].error:
                report.faults.append(f'cannot use the Kafka topic "{topic}": {error.str()}')
            else:
                report.passed.append(f'the topic "{topic}" exists')

    def _wait_for(self, client: Any, topic: str) -> None:
        start = time.monotonic()
        while True:
            if metadata := self._metadata(client, topic, start):
                if not (error := metadata.topics[topic].error):
                    return
                # A broker that creates the topic on demand needs a moment to choose a leader.
                patient = error.code() == KafkaError.LEADER_NOT_AVAILABLE
                if time.monotonic() - start > (_CONNECT_SECONDS if patient else _TOPIC_SECONDS):
                    raise FatalError(f'cannot use the Kafka topic "{topic}": {error.str()}')
            time.sleep(0.1)

    def _metadata(self, client: Any, topic: str | None, start: float) -> Any:
        """Returns None while the brokers may still answer."""
        try:
            return client.list_topics(topic, timeout=1)
        except KafkaException:
            client.poll(0)  # Polling makes librdkafka call `error_cb`.
            last = self._last_error
            refused = last is not None and last.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
            if refused or time.monotonic() - start > _CONNECT_SECONDS:
                cause = last.str() if last is not None else "no answer"
                is_handshake = "SSL_HANDSHAKE" in cause and "certificate" not in cause
                if is_handshake and self._settings.leaves_tls_open:
                    cause += "; if the brokers have no TLS, write enable_tls = false"
                raise FatalError(f"cannot connect to Kafka at {self._settings.brokers}: {cause}") from None
        return None

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self.fatal_error = f"Kafka: {error.str()}"
        elif error.code() == KafkaError._ALL_BROKERS_DOWN:  # This error sums up the others, and repeats every 10 s.
            self._down_since = self._down_since or time.monotonic()
        else:
            self._last_error = error
            self.warn(error)

    def _on_statistics(self, text: str) -> None:
        """librdkafka reports that all brokers are down, but only its statistics show that one is back."""
        if self._down_since is None:
            return
        if _BROKER_IS_UP.search(text):
            self._down_since = None
        elif time.monotonic() - self._down_since >= _OUTAGE_SECONDS:
            is_refused = self._last_error is not None and self._last_error.code() == KafkaError._AUTHENTICATION
            lack = "accepts our credentials" if is_refused else "can be reached"
            outage.note(f"no Kafka broker at {self._settings.brokers} {lack}")

    def warn(self, error: KafkaError) -> None:
        if self._warnings:
            self._warnings.warn(f"Kafka error {error.name().lstrip('_')}; trying again", error=error.str())
