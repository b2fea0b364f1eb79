"""`hybridcf topics`."""

from itertools import groupby

from worker.cli.frame import command
from worker.cli.tune import AsJson, print_json
from worker.kafka.topics import acls, groups, topics
from worker.settings import Settings


@command("topics", ("namespace", "partitions", "sources"))
def print_topics(settings: Settings, as_json: AsJson = False) -> None:
    """Print every topic and consumer group, with the settings and ACLs that they need."""
    from worker.sources.file import read_sources

    sources = {name: source.topic for name, source in read_sources(settings).items()}
    wanted = topics(settings)
    needed = acls(settings, sources)
    joined = groups(settings, sources)
    if as_json:
        described = [{"name": topic.name, "partitions": topic.partitions, "config": topic.config} for topic in wanted]
        return print_json({"topics": described, "groups": joined, "acls": [acl._asdict() for acl in needed]})
    width = max(len(acl.name) for acl in needed) + 2
    print("Topics. A worker creates those that are missing, and has no internal ones:")
    for topic in wanted:
        config = " ".join(f"{name}={value}" for name, value in topic.config.items())
        print(f"  {topic.name:{width}} partitions={topic.partitions} {config}")
    print("\nConsumer groups:", *joined, sep="\n  ")
    for role, of_role in groupby(needed, lambda acl: acl.role):
        print(f"\nACLs of the role {role}:")
        for (resource, name, pattern), rights in groupby(of_role, lambda acl: (acl.resource, acl.name, acl.pattern)):
            print(f"  {resource} {name:{width}} {pattern:9} {', '.join(acl.operation for acl in rights)}")
    print("\nRead and Write imply Describe. A worker needs Create only for a topic that is missing.")
    print("A worker that takes POST /events needs both the roles worker and http-writer.")
