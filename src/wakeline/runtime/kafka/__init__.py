"""The cluster runtime: feeders, the intake, shards and followers, joined by Kafka topics."""
