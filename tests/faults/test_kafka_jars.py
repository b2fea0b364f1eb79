"""The list of Kafka's jars is the one that Maven's descriptions give."""

from jgo.maven import MavenContext
from jgo.parse import Coordinate

from tests.faults.system import chaos_only
from worker.local.jars import BROKER, DEPENDENCIES


@chaos_only
def test_it_holds_all_that_the_broker_needs_to_run(tmp_path):
    maven = MavenContext(repo_cache=tmp_path, local_repos=[], timeout=60)
    _, implied = maven.resolver.resolve([maven.create_dependency(Coordinate.parse(BROKER))])
    needed = [each for each in implied if each.scope in ("compile", "runtime")]
    assert {f"{each.groupId}:{each.artifactId}:{each.version}" for each in needed} == set(DEPENDENCIES)
