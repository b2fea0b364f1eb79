"""A real Schema Registry on loopback: Apicurio's, through its Confluent API. It is downloaded once."""

import tarfile
import tempfile
from pathlib import Path

from jgo.maven import MavenContext

from worker.local import programs
from worker.local.kafka import JVM_OPTIONS
from worker.local.server import LOOPBACK, Server

VERSION = "2.3.1.Final"


def installed():
    folder = programs.cache_folder() / f"apicurio-{VERSION}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix="download-") as scratch:
            maven = MavenContext(repo_cache=Path(scratch, "repository"), local_repos=[], timeout=60)
            release = maven.project("io.apicurio", "apicurio-registry-app").at_version(VERSION)
            with tarfile.open(release.artifact("all", "tar.gz").resolve()) as archive:
                archive.extractall(Path(scratch, "app"), filter="data")
            Path(scratch, "app").rename(folder)
    return folder


class LocalRegistry(Server):
    """It keeps its schemas in memory."""

    name = "The Schema Registry"
    port_flag = "port"

    @property
    def url(self):
        return f"http://{LOOPBACK}:{self.port}/apis/ccompat/v6"

    def prepare(self):
        jar = installed() / f"apicurio-registry-app-{VERSION}-runner.jar"
        address = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={self.port}"]
        return [programs.java(), *JVM_OPTIONS, *address, "-jar", str(jar)]

    def is_ready(self):
        return "Listening on" in self.log_since_start()
