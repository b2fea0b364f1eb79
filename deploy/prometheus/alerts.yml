# docs/operations.md says what each alert means and what to do.
groups:
  - name: hybridcf
    rules:
      - alert: HybridcfNoWorker
        expr: absent(up{job="hybridcf"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "No worker can be scraped, so requests probably go unanswered." }

      - alert: HybridcfWorkerDown
        expr: up{job="hybridcf"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Worker {{ $labels.instance }} cannot be scraped." }

      - alert: HybridcfFewerWorkers
        # Where workers are found by DNS, a dead one leaves the targets, and `up` says nothing of it.
        expr: max by (job) (hybridcf_workers) < min by (job) (min_over_time(hybridcf_workers[10m] offset 30m))
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Only {{ $value }} workers are left, which is fewer than half an hour ago." }

      - alert: HybridcfOverMemoryBudget
        expr: hybridcf_memory_needed_bytes > hybridcf_memory_budget_bytes
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Worker {{ $labels.instance }} needs more than its size, and may be killed." }

      - alert: HybridcfKafkaAway
        expr: hybridcf_kafka_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Worker {{ $labels.instance }} cannot reach Kafka." }

      - alert: HybridcfRedisAway
        expr: hybridcf_redis_up == 0 or hybridcf_ingest_blocked == 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Worker {{ $labels.instance }} stores no events, most likely because Redis is away or full." }

      - alert: HybridcfEventsLost
        # A gap is often found on start-up, before the first scrape, when `increase` sees nothing.
        expr: >-
          increase(hybridcf_kafka_gaps_total[1h]) > 0
          or (hybridcf_kafka_gaps_total > 0 unless hybridcf_kafka_gaps_total offset 1h)
        labels: { severity: critical }
        annotations: { summary: "Kafka dropped events that Redis does not hold." }

      - alert: HybridcfIngestBehind
        expr: sum by (job) (hybridcf_ingest_lag) > 100000 or sum by (job) (hybridcf_source_lag) > 100000
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $value | humanize }} events wait to be stored." }

      - alert: HybridcfSourceBlocked
        expr: max by (job, source) (hybridcf_source_blocked) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The source {{ $labels.source }} cannot be read." }

      - alert: HybridcfWorkerBehind
        expr: hybridcf_journal_lag > 100
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Worker {{ $labels.instance }} answers from older state than the others." }

      - alert: HybridcfJournalNotFolded
        expr: max by (job) (hybridcf_journal_unfolded_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The journal is not being trimmed, so Redis grows and erased data stays in it." }

      - alert: HybridcfRedisNearlyFull
        expr: max by (job) (hybridcf_redis_memory_bytes / (hybridcf_redis_max_memory_bytes > 0)) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Redis uses {{ $value | humanizePercentage }} of its maxmemory." }

      - alert: HybridcfManyRejects
        expr: >-
          sum by (job) (rate(hybridcf_rejects_total[10m]))
          > 0.01 * (sum by (job) (rate(hybridcf_events_total[10m])) or sum by (job) (0 * hybridcf_kafka_up))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "There is more than one reject for every hundred events." }

      - alert: HybridcfRequestsFailing
        expr: >-
          sum by (job) (rate(hybridcf_requests_total{outcome=~"timeout|expired|internal"}[5m]))
          > 0.01 * sum by (job) (rate(hybridcf_requests_total[5m]))
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "More than 1% of requests time out, expire or fail." }

      - alert: HybridcfAnswersUndelivered
        expr: increase(hybridcf_undelivered_answers_total[10m]) > 0
        labels: { severity: warning }
        annotations: { summary: "Kafka refused answers from worker {{ $labels.instance }}." }

      - alert: HybridcfSlowAnswers
        expr: histogram_quantile(0.99, sum by (job, le) (rate(hybridcf_request_seconds_bucket{via!="bulk"}[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The slowest 1% of answers take {{ $value | humanizeDuration }} or more." }

      - alert: HybridcfRowsStale
        expr: max by (job) (hybridcf_stale_rows / (hybridcf_users + hybridcf_items > 1000)) > 0.5
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "More than half of the similarity rows wait for a refresh." }

      - alert: HybridcfTuningFails
        expr: sum by (job, model) (increase(hybridcf_tuning_rounds_total{outcome="failed"}[1h])) >= 2
        labels: { severity: warning }
        annotations: { summary: "Tuning of {{ $labels.model }} keeps failing. The live weights stay in use." }

      - alert: HybridcfWorseThanTrending
        # The hit rate is NaN without a sample, which `>= 0` leaves out.
        expr: >-
          avg by (job) (hybridcf_live_hit_rate{list="model"} >= 0)
          < 0.8 * avg by (job) (hybridcf_live_hit_rate{list="trending"} >= 0)
        for: 2h
        labels: { severity: warning }
        annotations: { summary: "Lists catch clearly fewer wanted items than the trending list would." }

      - alert: HybridcfListsAlike
        # In a small catalogue, lists are alike whatever the weights are.
        expr: >-
          max by (job) (hybridcf_held_out_sameness{model="adaptive"}) > 0.9
          and max by (job) (hybridcf_items) > 1000
        for: 2h
        labels: { severity: warning }
        annotations: { summary: "Two users' lists have {{ $value | humanizePercentage }} of their places in common." }
