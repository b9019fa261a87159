"""Apache Kafka, on loopback. `make kafka` runs one to play with. Needs Java 17 or later, and Maven for its jars."""

import contextlib
import subprocess
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.certificates import Certificates
from tests.support.command import free_port, wait_until
from tests.support.kafka import Kafka
from tests.support.tools import cached

USER, PASSWORD = "bridge", "test-password"

_PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
listeners=PLAINTEXT://127.0.0.1:{plain_port},{secure},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://{address},{secure}
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.consumer.min.heartbeat.interval.ms=500
group.consumer.heartbeat.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
sasl.enabled.mechanisms=SCRAM-SHA-512,SCRAM-SHA-256,PLAIN,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=60000
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required \
  unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="events";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_{user}="{password}";
listener.name.ssl.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
"""


def _jars():
    pom = Path(__file__).with_name("kafka-pom.xml")
    fetch = ["mvn", "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies"]
    return cached("kafka", pom.read_bytes(), lambda folder: [*fetch, f"-DoutputDirectory={folder}"])


class RealKafka(Kafka):
    def __init__(self, folder, more_properties=""):
        self._folder, self._more_properties = folder, more_properties
        self.certificates = Certificates(folder)
        self.sasl_address, self.tls_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.plain_port = free_port()
        self.address = f"127.0.0.1:{self.plain_port}"  # what it advertises, which may be changed to a proxy's

    def __enter__(self):
        self._settings = self._folder / "server.properties"
        self._settings.write_text(
            _PROPERTIES.format(
                plain_port=self.plain_port,
                address=self.address,
                secure=f"SASL_SSL://{self.sasl_address},SSL://{self.tls_address}",
                controller=free_port(),
                folder=self._folder,
                security="org.apache.kafka.common.security",
                user=USER,
                password=PASSWORD,
            )
            + self._more_properties
        )
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        formatting = self._java("kafka.tools.StorageTool", "format", "-t", "A" * 21 + "g", "-c", self._settings, *users)
        assert formatting.wait() == 0, self._log()
        self._start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def new_topic(self, partitions=4, name=None, **config):
        topic, admin = name or uuid.uuid4().hex, self.client(AdminClient)
        admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result(30)
        wait_until(lambda: self.ends(topic))
        return topic

    @contextlib.contextmanager
    def outage(self):
        self._process.terminate()
        self._process.wait()
        try:
            yield
        finally:
            self._start()

    def _java(self, *arguments):
        with (self._folder / "broker.log").open("ab") as log:
            return subprocess.Popen(["java", "-Xmx1g", "-cp", f"{_jars()}/*", *arguments], stdout=log, stderr=log)

    def _start(self):
        self._process = self._java("kafka.Kafka", self._settings)
        try:
            wait_until(lambda: self._answers(lambda: self.client(AdminClient).list_topics(timeout=1).brokers), 120)
        except BaseException:
            self._process.kill()
            raise

    def _answers(self, ask):
        assert self._process.poll() is None, self._log()
        with contextlib.suppress(KafkaException):
            return ask()

    def _log(self):
        return (self._folder / "broker.log").read_text()[-3000:]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, RealKafka(Path(scratch)) as broker:
        topics = [broker.new_topic(name=name) for name in ("enriched", "masked", "failed")]
        print(f"Plain:          {broker.address}")
        print(f"SASL over TLS:  {broker.sasl_address}, as {USER} with {PASSWORD}")
        print(f"Mutual TLS:     {broker.tls_address}, with client.pem and client.key")
        print(f"Certificates:   {scratch}; trust ca.pem")
        print(f"Topics:         {', '.join(topics)}")
        with contextlib.suppress(KeyboardInterrupt, EOFError):
            input("Press Enter to stop it and delete its data.\n")
