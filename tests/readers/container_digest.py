"""Prints the count of an Avro container's records, and a checksum of their values in order."""

import sys
import zlib

import fastavro


def main():
    count, checksum = 0, 0
    with open(sys.argv[1], "rb") as file:
        for record in fastavro.reader(file):
            checksum = zlib.crc32(repr(list(record.values())).encode(), checksum)
            count += 1
    print(count, checksum)


if __name__ == "__main__":
    main()
