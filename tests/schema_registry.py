"""A real Schema Registry on loopback: Apicurio's, through its Confluent API. It is downloaded once."""

import subprocess

from worker.local import programs
from worker.local.kafka import JVM_OPTIONS
from worker.local.server import LOOPBACK, Server

VERSION = "2.3.1.Final"


def unpack_into(folder):
    (release,) = programs.download([f"io.apicurio:apicurio-registry-app:{VERSION}"], folder, "-all.tar.gz")
    subprocess.run(["tar", "-xzf", release], cwd=folder, check=True)
    release.unlink()


class LocalRegistry(Server):
    """It keeps its schemas in memory."""

    name = "The Schema Registry"
    port_flag = "port"

    @property
    def url(self):
        return f"http://{LOOPBACK}:{self.port}/apis/ccompat/v6"

    def prepare(self):
        jar = programs.cached(f"apicurio-{VERSION}", unpack_into) / f"apicurio-registry-app-{VERSION}-runner.jar"
        address = [f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={self.port}"]
        return [programs.java(), *JVM_OPTIONS, *address, "-jar", str(jar)]

    def is_ready(self):
        return "Listening on" in self.log_since_start()
