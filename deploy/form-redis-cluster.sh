#!/bin/sh
# Joins new Redis nodes, given as ADDRESS:PORT, into shards of a primary and a replica. It leaves a formed cluster alone.
set -eu

reports() { redis-cli -u "redis://$1" cluster info | grep -q "^$2"; }

if reports "$1" cluster_slots_assigned:0; then
  redis-cli --cluster create "$@" --cluster-replicas 1 --cluster-yes
fi
for node in "$@"; do
  until reports "$node" cluster_state:ok; do sleep 1; done
done
