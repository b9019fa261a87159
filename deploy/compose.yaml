# Masks the topic `enriched` into `masked`. docs/deployment.md shows how to try it.
name: snowbridge-py

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 5s
      retries: 20

  topics:
    image: apache/kafka:4.1.0
    depends_on:
      kafka: { condition: service_healthy }
    command:
      - sh
      - -ec
      - for topic in enriched masked failed; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --partitions 6 --topic $$topic;
        done

  snowbridge:
    build: ..
    depends_on:
      topics: { condition: service_completed_successfully }
    environment:
      ACCEPT_LIMITED_USE_LICENSE: ${ACCEPT_LIMITED_USE_LICENSE:?set it to yes}
      KAFKA_BROKERS: kafka:9092
      PII_SALT: ${PII_SALT:?set it to a long random text}
    volumes:
      - ./kubernetes/config.hcl:/tmp/config.hcl:ro
    ports:
      - 127.0.0.1:9090:9090
    read_only: true
    restart: on-failure
    stop_grace_period: 60s
