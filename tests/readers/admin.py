"""Creates and describes topics, and grants ACLs, through librdkafka."""

import json
import sys
import time

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    ConfigResource,
    NewTopic,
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


def main(brokers, verb, topic, *rest):
    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 2})
    if verb == "grant":
        grant(admin, topic, *rest)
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
