"""Writes one story to a topic as Debezium would, with librdkafka and Confluent's Avro writer.

The shapes are those of Debezium's manual. Debezium itself is not run.
"""

import base64
import datetime
import decimal
import json
import sys

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

DATE = "io.debezium.time.Date"
DECIMAL = "org.apache.kafka.connect.data.Decimal"
SOURCE = {"db": "shop", "schema": "public", "table": "stock", "ts_ms": 1741079730123}
DAY = (datetime.date(2025, 3, 4) - datetime.date(1970, 1, 1)).days


def record(name, **fields):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


def as_avro(registry, topic):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day = {"type": "int", "connect.name": DATE}
    row = record("Value", id="int", price=["null", price], added=["null", day])
    source = record("Source", db="string", schema="string", table="string", ts_ms="long")
    value = record(
        "Envelope", before=["null", row], after=["null", "Value"], source=source, op="string"
    )
    client = SchemaRegistryClient({"url": registry})

    def writer(schema, field):
        write = AvroSerializer(client, json.dumps(schema))
        return lambda datum: write(datum, SerializationContext(topic, field))

    key = writer(record("Key", id="int"), MessageField.KEY)
    return key, writer(value, MessageField.VALUE), decimal.Decimal


def as_json():
    row = [
        {"field": "id", "type": "int32"},
        {"field": "price", "type": "bytes", "name": DECIMAL, "parameters": {"scale": "2"}},
        {"field": "added", "type": "int32", "name": DATE},
    ]
    images = [{"field": name, "type": "struct", "fields": row} for name in ("before", "after")]

    def writer(fields):
        schema = {"type": "struct", "fields": fields}
        return lambda datum: json.dumps({"schema": schema, "payload": datum})

    def price(text):
        units = int(decimal.Decimal(text) * 100)
        return base64.b64encode(units.to_bytes(2, "big", signed=True)).decode()

    return writer(row[:1]), writer(images), price


def main(brokers, topic, registry=None):
    key, value, price = as_avro(registry, topic) if registry else as_json()
    old, new = ({"id": 1, "price": price(text), "added": DAY} for text in ("12.50", "-0.05"))
    producer = Producer({"bootstrap.servers": brokers, "log_level": 2})
    for op, before, after in [("r", None, old), ("u", old, new), ("d", new, None)]:
        change = {"before": before, "after": after, "source": SOURCE, "op": op}
        producer.produce(topic, value(change), key({"id": 1}))
    producer.produce(topic, None, key({"id": 1}))
    producer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
