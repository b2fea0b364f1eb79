name: hybridcf

services:
  kafka: &kafka
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment: &kafka-environment
      CLUSTER_ID: aHlicmlkY2YtY29tcG9zZQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A broker tells clients where to find it, and the host and the containers know it by different names.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "127.0.0.1:19092", "--list"]
      interval: 20s
      timeout: 20s
      start_period: 90s

  redis: &redis
    image: redis:7.4.12-alpine
    restart: unless-stopped
    command: ["redis-server", "--appendonly", "yes", "--maxmemory-policy", "noeviction"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      start_period: 60s

  worker: &worker
    build:
      context: .
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 15s
    cap_drop: ["ALL"]
    # Set this in .env. Compose forgets `--scale`, so the next `up` without it would remove the extra workers.
    deploy:
      replicas: ${HYBRIDCF_WORKERS:-1}
      # Without a limit, each worker would count on half of the machine's memory.
      resources:
        limits:
          memory: ${HYBRIDCF_CONTAINER_MEMORY:-2g}
    # A range, so that each of up to ten workers finds a port. `docker compose port worker 6066` names it.
    ports: ["127.0.0.1:6066-6075:6066"]
    environment: &worker-environment
      HYBRIDCF_KAFKA: kafka:19092
      HYBRIDCF_REDIS: redis://redis:6379/0
      # These come from the shell or from .env, if they are set there.
      HYBRIDCF_HTTP_TOKEN:
      HYBRIDCF_HTTP_WRITE_TOKEN:
      HYBRIDCF_KEEP_DAYS:
      HYBRIDCF_MEMORY_MB:
      HYBRIDCF_NAMESPACE:
      HYBRIDCF_RATING_MIN:
      HYBRIDCF_RATING_MAX:
      HYBRIDCF_REQUIRE_CATALOGUE:
      HYBRIDCF_TUNE_INTERVAL_S:
      HYBRIDCF_TUNE_WINDOW:
      HYBRIDCF_TUNE_BUDGET_S:
      HYBRIDCF_EVENTS:
      HYBRIDCF_SOURCES:
      HYBRIDCF_SCHEMA_REGISTRY:
      HYBRIDCF_PARTITIONS:
      HYBRIDCF_REPLICATION:
      HYBRIDCF_CONNECT_TIMEOUT_S:
      HYBRIDCF_SESSION_TIMEOUT_S:
      HYBRIDCF_STALL_TIMEOUT_S:
      HYBRIDCF_LOG_FORMAT:
      HYBRIDCF_LOG_LEVEL:
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: ["monitoring"]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: ["http_token"]

  grafana:
    image: grafana/grafana:12.1.1
    profiles: ["monitoring"]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/http_token
    secrets: ["http_token"]
    depends_on: ["prometheus"]

  # The profile `cluster`: three brokers, three shards of Redis with a replica each, and workers that use them.
  kafka-1: &broker
    <<: *kafka
    profiles: ["cluster"]
    ports: ["127.0.0.1:9093:9092"]
    volumes: ["kafka-1:/var/lib/kafka/data"]
    environment: &broker-environment
      <<: *kafka-environment
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9093,CONTAINERS://kafka-1:19092
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:19093,2@kafka-2:19093,3@kafka-3:19093
      KAFKA_DEFAULT_REPLICATION_FACTOR: 3
      KAFKA_MIN_INSYNC_REPLICAS: 2
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 3
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 3
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 2

  kafka-2:
    <<: *broker
    ports: ["127.0.0.1:9094:9092"]
    volumes: ["kafka-2:/var/lib/kafka/data"]
    environment:
      <<: *broker-environment
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9094,CONTAINERS://kafka-2:19092

  kafka-3:
    <<: *broker
    ports: ["127.0.0.1:9095:9092"]
    volumes: ["kafka-3:/var/lib/kafka/data"]
    environment:
      <<: *broker-environment
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9095,CONTAINERS://kafka-3:19092

  # Nodes remember each other by address, so theirs are fixed. Only containers can reach them.
  redis-1: &node
    <<: *redis
    profiles: ["cluster"]
    command: ["redis-server", "--appendonly", "yes", "--maxmemory-policy", "noeviction", "--cluster-enabled", "yes"]
    ports: []
    volumes: ["redis-1:/data"]
    networks: { shards: { ipv4_address: 172.29.87.11 } }

  redis-2:
    <<: *node
    volumes: ["redis-2:/data"]
    networks: { shards: { ipv4_address: 172.29.87.12 } }

  redis-3:
    <<: *node
    volumes: ["redis-3:/data"]
    networks: { shards: { ipv4_address: 172.29.87.13 } }

  redis-4:
    <<: *node
    volumes: ["redis-4:/data"]
    networks: { shards: { ipv4_address: 172.29.87.14 } }

  redis-5:
    <<: *node
    volumes: ["redis-5:/data"]
    networks: { shards: { ipv4_address: 172.29.87.15 } }

  redis-6:
    <<: *node
    volumes: ["redis-6:/data"]
    networks: { shards: { ipv4_address: 172.29.87.16 } }

  redis-setup:
    image: redis:7.4.12-alpine
    profiles: ["cluster"]
    entrypoint: ["sh", "/form-redis-cluster.sh"]
    command:
      - 172.29.87.11:6379
      - 172.29.87.12:6379
      - 172.29.87.13:6379
      - 172.29.87.14:6379
      - 172.29.87.15:6379
      - 172.29.87.16:6379
    volumes: ["./deploy/form-redis-cluster.sh:/form-redis-cluster.sh:ro"]
    networks: ["shards"]
    depends_on:
      redis-1: { condition: service_healthy }
      redis-2: { condition: service_healthy }
      redis-3: { condition: service_healthy }
      redis-4: { condition: service_healthy }
      redis-5: { condition: service_healthy }
      redis-6: { condition: service_healthy }

  cluster-worker:
    <<: *worker
    profiles: ["cluster"]
    ports: ["127.0.0.1:6076-6085:6066"]
    environment:
      <<: *worker-environment
      HYBRIDCF_KAFKA: kafka-1:19092,kafka-2:19092,kafka-3:19092
      HYBRIDCF_REDIS: redis+cluster://redis-1:6379,redis-2:6379,redis-3:6379
    # Prometheus looks for workers under that name.
    networks: { default: { aliases: ["worker"] }, shards: {} }
    depends_on:
      kafka-1: { condition: service_healthy }
      kafka-2: { condition: service_healthy }
      kafka-3: { condition: service_healthy }
      redis-setup: { condition: service_completed_successfully }

networks:
  shards:
    ipam:
      config: [{ subnet: 172.29.87.0/24, ip_range: 172.29.87.128/25 }]

secrets:
  http_token:
    environment: HYBRIDCF_HTTP_TOKEN

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
  kafka-1:
  kafka-2:
  kafka-3:
  redis-1:
  redis-2:
  redis-3:
  redis-4:
  redis-5:
  redis-6:
