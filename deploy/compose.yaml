# Two nodes, on ports 8081 and 8082, with one Cassandra, one Redis and one OpenSearch. It shows how the parts fit;
# with one replica it does not outlive the loss of Cassandra's disk. No test starts it.
name: imserver

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    IMSERVER_ADMIN_KEY: ${IMSERVER_ADMIN_KEY:?set it to a long random string}
    IMSERVER_JWT_SECRET: ${IMSERVER_JWT_SECRET:?set it to another}
    IMSERVER_CASSANDRA: cassandra:9042
    IMSERVER_REDIS: redis://redis:6379
    IMSERVER_SEARCH: http://opensearch:9200
    IMSERVER_CLUSTER_LISTEN: 0.0.0.0:7070
    IMSERVER_FILES: /files
  volumes: [files:/files]
  depends_on:
    cassandra: {condition: service_healthy}
    redis: {condition: service_started}
  stop_grace_period: 30s
  restart: unless-stopped

services:
  node1:
    <<: *node
    command: [serve, --cluster-advertise, "node1:7070"]
    ports: ["127.0.0.1:8081:8080"]

  node2:
    <<: *node
    command: [serve, --cluster-advertise, "node2:7070"]
    ports: ["127.0.0.1:8082:8080"]

  cassandra:
    image: cassandra:5.0
    environment: {MAX_HEAP_SIZE: 2G}
    # imserver refuses a Cassandra that answers before it has synced, as the image's own settings do.
    command:
      - bash
      - -c
      - |
        sed -i -E -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period:/d' \
          -e 's/^#? *paxos_variant:.*/paxos_variant: v2/' /etc/cassandra/cassandra.yaml
        exec docker-entrypoint.sh cassandra -f
    volumes: [cassandra:/var/lib/cassandra]
    healthcheck:
      test: [CMD, cqlsh, -e, "SELECT release_version FROM system.local"]
      interval: 10s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true" # its port is not published
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms512m -Xmx512m
    volumes: [opensearch:/usr/share/opensearch/data]
    restart: unless-stopped

volumes:
  cassandra:
  opensearch:
  files:
