"""Creates and describes topics through librdkafka."""

import json
import sys

from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic


def main(brokers, verb, topic, *rest):
    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 2})
    if verb == "create":
        partitions, *settings = rest
        settings = dict(setting.split("=") for setting in settings)
        admin.create_topics([NewTopic(topic, int(partitions), config=settings)])[topic].result()
        return
    found = admin.list_topics(timeout=60).topics.get(topic)
    if not found:
        print("null")
        return
    (settings,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    description = {name: entry.value for name, entry in settings.result().items()}
    description["leaders"] = [partition.leader for partition in found.partitions.values()]
    description["in_sync"] = min(len(partition.isrs) for partition in found.partitions.values())
    print(json.dumps(description))


if __name__ == "__main__":
    main(*sys.argv[1:])
