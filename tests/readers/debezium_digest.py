"""Prints the count of a topic's records in Debezium's JSON and a checksum, and deletes the topic.

The checksum covers each partition's keys and row images, in their order. So Debezium and Rowcast
give the same line if they differ only in their times and their names.
"""

import collections
import sys
import zlib

from confluent_kafka.admin import AdminClient
from consume import messages


def main():
    brokers, topic = sys.argv[1:]
    count, checksums = 0, collections.defaultdict(int)
    for message in messages(brokers, topic):
        value, partition = message.value(), message.partition()
        images = value[: value.index(b',"source":')] if value else b""
        checksums[partition] = zlib.crc32(message.key() + images, checksums[partition])
        count += 1
    print(count, sorted(checksums.items()))
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.delete_topics([topic])[topic].result()


if __name__ == "__main__":
    main()
