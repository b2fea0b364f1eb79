"""The name of every Redis key. docs/redis.md says what each one holds."""


class Keys:
    def __init__(self, namespace: str) -> None:
        self.prefix = f"{namespace}:"
        self.head = self.named("head")
        self.journal = self.named("journal")
        self.offsets = self.named("offsets")
        self.profiles = self.named("profiles")
        self.weights = self.named("weights")
        self.weight_history = self.named("weight-history")
        self.rounds = self.named("rounds")
        self.tuning = self.named("tuning")
        self.placement_history = self.named("placement-history")
        self.report = self.named("report")
        self.workers = self.named("workers")
        self.loads = self.named("loads")
        self.lease = self.named("lease")
        self.reading = self.named("reading")

    def named(self, name: str) -> str:
        return self.prefix + name
