"""Reads topics as a user's read_committed consumer would, with librdkafka and Confluent's Avro reader.

Prints a JSON line a record, each partition's in order.
"""

import argparse
import base64
import decimal
import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def topics_of(client, prefix):
    topics = client.list_topics(timeout=60).topics
    return {name: topic for name, topic in topics.items() if name.startswith(prefix)}


def messages(brokers, prefix):
    """Every committed message of the topics whose names start with the prefix."""
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "unused",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 5,
            "log_level": 2,
        }
    )
    topics = topics_of(consumer, prefix)
    unread = {(name, index) for name, topic in topics.items() for index in topic.partitions}
    consumer.assign([TopicPartition(name, index, OFFSET_BEGINNING) for name, index in unread])
    while unread:
        for message in consumer.consume(10000, 0.05):
            if not message.error():
                yield message
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(message.error())
    consumer.close()


def records(brokers, prefix, registry, parse_float=decimal.Decimal):
    """Each message with its decoded value."""
    if registry:
        settings = {"subject.name.strategy.type": "TOPIC"}
        avro = AvroDeserializer(SchemaRegistryClient({"url": registry}), conf=settings)
    for message in messages(brokers, prefix):
        if registry:
            context = SerializationContext(message.topic(), MessageField.VALUE)
            yield message, avro(message.value(), context)
        else:
            yield message, json.loads(message.value(), parse_float=parse_float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brokers")
    parser.add_argument("prefix")
    parser.add_argument("--registry", help="read Avro, with schemas from here")
    parser.add_argument("--count", action="store_true", help="print only how many there are")
    parser.add_argument("--delete", action="store_true", help="then delete the topics")
    arguments = parser.parse_args()

    if arguments.count:
        print(sum(1 for _ in messages(arguments.brokers, arguments.prefix)))
    else:
        for message, value in records(
            arguments.brokers, arguments.prefix, arguments.registry, float
        ):
            key = message.key() and message.key().decode()
            line = {"topic": message.topic(), "partition": message.partition(), "key": key}
            print(
                json.dumps(line | {"value": value}, default=lambda b: base64.b64encode(b).decode())
            )
    if arguments.delete:
        admin = AdminClient({"bootstrap.servers": arguments.brokers})
        for deleted in admin.delete_topics(list(topics_of(admin, arguments.prefix))).values():
            deleted.result()


if __name__ == "__main__":
    main()
