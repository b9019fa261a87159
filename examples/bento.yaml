input:
  kafka_franz:
    seed_brokers: ["${KAFKA_BROKERS:localhost:9092}"]
    topics: [enriched]
    consumer_group: bento

pipeline:
  processors:
    - opensnowcat:
        filters:
          drop:
            useragent:
              contains: [Googlebot]
          transform:
            salt: ${PII_SALT}
            fields:
              user_id:
                strategy: hash
              user_ipaddress:
                strategy: anonymize_ip

output:
  broker:
    pattern: fan_out
    outputs:
      - label: masked
        kafka_franz:
          seed_brokers: ["${KAFKA_BROKERS:localhost:9092}"]
          topic: masked
          compression: zstd
      - label: copy
        file:
          path: events.jsonl
        processors:
          - opensnowcat:
              output_format: json
