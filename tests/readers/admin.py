"""Creates, describes and damages topics, and grants ACLs, through librdkafka."""

import json
import socket
import struct
import sys
import time

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)


def grant(admin, name, kind, user, *operations):
    kind = kind.replace("TransactionalId", "TRANSACTIONAL_ID")
    pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
    for operation in operations:
        acl = (kind, name.rstrip("*"), pattern, f"User:{user}", "*", operation, "ALLOW")
        (created,) = admin.create_acls([AclBinding(*acl)]).values()
        created.result()
        # The controller answers before the broker has it.
        while not admin.describe_acls(AclBindingFilter(*acl)).result():
            time.sleep(0.02)


def batch_sizes(broker, topic):
    """How many records each batch of partition 0 has, which librdkafka does not show."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    fetch = struct.pack(">hhihiiiibi", 1, 4, 0, -1, -1, 0, 0, 1 << 24, 0, 1)
    fetch += name + struct.pack(">iiqi", 1, 0, 0, 1 << 24)
    host, port = broker.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(struct.pack(">i", len(fetch)) + fetch)
        stream = connection.makefile("rb")
        batches = stream.read(struct.unpack(">i", stream.read(4))[0])[46 + len(name) :]
    while batches:
        length, attributes, count = struct.unpack(">8xi9xh34xi", batches[:61])
        if not attributes & 0x20:
            yield count
        batches = batches[12 + length :]


def main(brokers, verb, topic, *rest):
    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 2})
    if verb == "grant":
        grant(admin, topic, *rest)
        return
    if verb == "batches":
        print(*batch_sizes(brokers, topic))
        return
    if verb == "written":
        # The offsets used so far, by records committed or not and by markers.
        numbers = admin.list_topics(topic, timeout=60).topics[topic].partitions
        ends = admin.list_offsets({TopicPartition(topic, n): OffsetSpec.latest() for n in numbers})
        print(sum(end.result().offset for end in ends.values()))
        return
    if verb == "grow":
        count = len(admin.list_topics(topic, timeout=60).topics[topic].partitions) + 1
        admin.create_partitions([NewPartitions(topic, count)])[topic].result()
        return
    if verb == "settle":
        # Until every partition has so many replicas in sync.
        for _ in range(900):
            topics = admin.list_topics(timeout=60).topics.values()
            if all(
                len(one.isrs) == int(topic) for each in topics for one in each.partitions.values()
            ):
                return
            time.sleep(0.2)
        sys.exit("some replicas stay behind")
    if verb == "expire":
        for deleted in admin.delete_records([TopicPartition(topic, 0, int(rest[0]))]).values():
            deleted.result()
        return
    if verb == "delete":
        admin.delete_topics([topic])[topic].result()
        while topic in admin.list_topics(timeout=60).topics:
            time.sleep(0.02)
        return
    if verb == "write":
        producer = Producer({"bootstrap.servers": brokers, "log_level": 2})
        for value in rest:
            producer.produce(topic, value, "key", 0)
        producer.flush()
        return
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
