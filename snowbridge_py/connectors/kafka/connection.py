"""Makes a Kafka client, and checks at the start that the brokers know its topics."""

import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from snowbridge_py.connectors.kafka.settings import KafkaSettings
from snowbridge_py.support.errors import FatalError
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage

_STILL_DOWN_SECONDS = 15
_CONNECT_SECONDS = 10
_TOPIC_SECONDS = 3


class KafkaConnection:
    """Makes a client, and keeps what librdkafka reports about its brokers."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._warnings: RareWarnings | None = None
        self._last_error: KafkaError | None = None
        self._all_down_at = float("-inf")
        self.fatal_error: str | None = None
        self._next_token: Callable[[object], object] | None = None

    def open(self, client_class: type[Consumer | Producer], properties: dict[str, Any], topics: list[str]) -> Any:
        """Blocks until the brokers answer and know the topics. Raises FatalError."""
        settings = self._settings
        try:
            ours = settings.connection_properties() | properties
            if settings.uses_tokens:
                from snowbridge_py.connectors.kafka.tokens import BearerTokens  # This module is slow to import.

                self._next_token = self._next_token or BearerTokens(settings).for_librdkafka
                ours["oauth_cb"] = self._next_token
            client = client_class(ours | settings.extra_config | {"error_cb": self._on_error})
        except KafkaException as error:
            raise FatalError(f"cannot make a Kafka client: {error.args[0].str()}") from None
        for topic in topics:
            self._wait_for(client, topic)
        self._warnings = RareWarnings()
        return client

    def _wait_for(self, client: Any, topic: str) -> None:
        start = time.monotonic()
        while True:
            try:
                if not (error := client.list_topics(topic, timeout=1).topics[topic].error):
                    return
                # A broker that creates the topic on demand needs a moment to choose a leader.
                patient = error.code() == KafkaError.LEADER_NOT_AVAILABLE
                if time.monotonic() - start > (_CONNECT_SECONDS if patient else _TOPIC_SECONDS):
                    raise FatalError(f'cannot use the Kafka topic "{topic}": {error.str()}')
            except KafkaException:
                client.poll(0)  # Polling makes librdkafka call `error_cb`.
                last = self._last_error
                refused = last is not None and last.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
                if refused or time.monotonic() - start > _CONNECT_SECONDS:
                    cause = last.str() if last is not None else "no answer"
                    raise FatalError(f"cannot connect to Kafka at {self._settings.brokers}: {cause}") from None
            time.sleep(0.1)

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self.fatal_error = f"Kafka: {error.str()}"
        elif error.code() == KafkaError._ALL_BROKERS_DOWN:  # This error sums up the others, and repeats every 10 s.
            if time.monotonic() - self._all_down_at < _STILL_DOWN_SECONDS:
                outage.note(f"no Kafka broker at {self._settings.brokers} can be reached")
            self._all_down_at = time.monotonic()
        else:
            self._last_error = error
            self.warn(error)

    def warn(self, error: KafkaError) -> None:
        if self._warnings:
            self._warnings.warn(f"Kafka error {error.name().lstrip('_')}; trying again", error=error.str())
