"""The broker and what it needs to run, as Maven coordinates.

Working this list out from Maven's descriptions takes longer than downloading it. `make chaos` checks it against them.
"""

KAFKA_VERSION = "4.2.2"
BROKER = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
LOG_BINDING = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5"

_KAFKA_PARTS = (
    "clients",
    "coordinator-common",
    "group-coordinator",
    "group-coordinator-api",
    "metadata",
    "raft",
    "server",
    "server-common",
    "share-coordinator",
    "storage",
    "storage-api",
    "tools-api",
    "transaction-coordinator",
)
DEPENDENCIES = (
    *(f"org.apache.kafka:kafka-{part}:{KAFKA_VERSION}" for part in _KAFKA_PARTS),
    "at.yawk.lz4:lz4-java:1.11.2",
    "com.dynatrace.hash4j:hash4j:0.22.0",
    "com.fasterxml.jackson.core:jackson-annotations:2.21",
    "com.fasterxml.jackson.core:jackson-core:2.21.6",
    "com.fasterxml.jackson.core:jackson-databind:2.21.6",
    "com.fasterxml.jackson.dataformat:jackson-dataformat-csv:2.21.6",
    "com.fasterxml.jackson.dataformat:jackson-dataformat-yaml:2.21.6",
    "com.fasterxml.jackson.datatype:jackson-datatype-jdk8:2.21.6",
    "com.github.ben-manes.caffeine:caffeine:3.2.0",
    "com.github.luben:zstd-jni:1.5.6-10",
    "com.google.re2j:re2j:1.8",
    "com.typesafe.scala-logging:scala-logging_2.13:3.9.6",
    "com.yammer.metrics:metrics-core:2.2.0",
    "commons-beanutils:commons-beanutils:1.11.0",
    "commons-collections:commons-collections:3.2.2",
    "commons-digester:commons-digester:2.1",
    "commons-logging:commons-logging:1.3.5",
    "commons-validator:commons-validator:1.10.1",
    "net.sf.jopt-simple:jopt-simple:5.0.4",
    "net.sourceforge.argparse4j:argparse4j:0.7.0",
    "org.apache.logging.log4j:log4j-api:2.25.5",
    "org.apache.logging.log4j:log4j-core:2.25.5",
    "org.bitbucket.b_c:jose4j:0.9.6",
    "org.hdrhistogram:HdrHistogram:2.2.2",
    "org.jspecify:jspecify:1.0.0",
    "org.pcollections:pcollections:4.0.2",
    "org.scala-lang:scala-library:2.13.17",
    "org.scala-lang:scala-reflect:2.13.17",
    "org.slf4j:slf4j-api:1.7.36",
    "org.xerial.snappy:snappy-java:1.1.10.7",
    "org.yaml:snakeyaml:2.5",
)
