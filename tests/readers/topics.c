/* Reads topics for the benchmarks, as a read_committed consumer on librdkafka. It is in C because
 * counting tens of millions of records in Python would take longer than writing them did.
 *
 *   topics BROKERS tally PREFIX CHECKSUM [FILE]   count, and then delete, the topics that start so
 *   topics BROKERS await TOPIC RECORDS            end once the broker holds so many
 *   topics BROKERS follow TOPIC RECORDS SKIPPED   print the median and 99th percentile of delay
 *   topics BROKERS create TOPIC PARTITIONS
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_MS = 120000, BATCH = 4096, MOST_PARTITIONS = 10000 };

static rd_kafka_t *client;
static rd_kafka_queue_t *queue;
static char error[512];

static void require(int holds, const char *otherwise) {
    if (!holds) {
        fprintf(stderr, "%s\n", otherwise);
        exit(1);
    }
}

static void succeed(rd_kafka_resp_err_t code) { require(!code, rd_kafka_err2str(code)); }

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void connect_to(const char *brokers) {
    const char *settings[][2] = {
        {"bootstrap.servers", brokers},  {"isolation.level", "read_committed"},
        {"enable.partition.eof", "true"}, {"check.crcs", "true"},
        {"fetch.wait.max.ms", "100"},    {"fetch.queue.backoff.ms", "2"},
        {"socket.nagle.disable", "true"}, {"log_level", "2"},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t index = 0; index < sizeof settings / sizeof *settings; index++) {
        const char **setting = settings[index];
        require(!rd_kafka_conf_set(conf, setting[0], setting[1], error, sizeof error), error);
    }
    client = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error, sizeof error);
    require(client != NULL, error);
    queue = rd_kafka_queue_new(client);
}

static rd_kafka_topic_partition_list_t *partitions_of(const char *prefix) {
    const rd_kafka_metadata_t *cluster;
    succeed(rd_kafka_metadata(client, 1, NULL, &cluster, PATIENCE_MS));
    rd_kafka_topic_partition_list_t *found = rd_kafka_topic_partition_list_new(0);
    for (int index = 0; index < cluster->topic_cnt; index++) {
        const rd_kafka_metadata_topic_t *topic = &cluster->topics[index];
        if (strncmp(topic->topic, prefix, strlen(prefix)) == 0)
            for (int partition = 0; partition < topic->partition_cnt; partition++)
                rd_kafka_topic_partition_list_add(found, topic->topic, partition);
    }
    rd_kafka_metadata_destroy(cluster);
    return found;
}

static void start_reading(const rd_kafka_topic_partition_list_t *partitions) {
    for (int index = 0; index < partitions->cnt; index++) {
        const rd_kafka_topic_partition_t *each = &partitions->elems[index];
        rd_kafka_topic_t *topic = rd_kafka_topic_new(client, each->topic, NULL);
        /* Not OFFSET_BEGINNING, which would cost a question to the broker. Nothing expires here. */
        if (rd_kafka_consume_start_queue(topic, each->partition, 0, queue))
            succeed(rd_kafka_last_error());
    }
}

static rd_kafka_event_t *answer_in(rd_kafka_queue_t *answers) {
    rd_kafka_event_t *answer = rd_kafka_queue_poll(answers, PATIENCE_MS);
    require(answer != NULL, "the broker does not answer");
    return answer;
}

/* In one request. With thousands of topics, requests for one each time out, since this client
 * still fetches from those that are gone. */
static void delete_topics(const rd_kafka_topic_partition_list_t *partitions) {
    if (partitions->cnt == 0) return;
    rd_kafka_DeleteTopic_t **topics = calloc(partitions->cnt, sizeof *topics);
    require(topics != NULL, "no memory for the topics");
    size_t count = 0;
    for (int index = 0; index < partitions->cnt; index++)
        if (partitions->elems[index].partition == 0)
            topics[count++] = rd_kafka_DeleteTopic_new(partitions->elems[index].topic);
    rd_kafka_queue_t *answers = rd_kafka_queue_new(client);
    rd_kafka_DeleteTopics(client, topics, count, NULL, answers);
    succeed(rd_kafka_event_error(answer_in(answers)));
}

static uint64_t mix(uint64_t sum, const char *bytes, size_t length) {
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, length - at < 8 ? length - at : 8);
        sum = (sum ^ word) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 29;
    }
    return sum + length;
}

/* How much of a value comes before a marker, which it must have. */
static size_t before(const rd_kafka_message_t *message, const char *marker) {
    const char *found = memmem(message->payload, message->len, marker, strlen(marker));
    require(found != NULL, "a value is not in the expected envelope");
    return found - (const char *)message->payload;
}

/* Each of these takes a record into its partition's sum. */
typedef uint64_t checksum(uint64_t sum, const rd_kafka_message_t *message);

static uint64_t none(uint64_t sum, const rd_kafka_message_t *message) {
    (void)message;
    return sum;
}

/* Keys and values, with their partitions and order. */
static uint64_t whole(uint64_t sum, const rd_kafka_message_t *message) {
    sum = mix(sum + message->partition, message->key, message->key_len);
    return mix(sum, message->payload, message->len);
}

/* The same for Debezium's JSON, up to the source block, where times and names differ. */
static uint64_t json_rows(uint64_t sum, const rd_kafka_message_t *message) {
    sum = mix(sum + message->partition, message->key, message->key_len);
    return mix(sum, message->payload, message->len ? before(message, ",\"source\":") : 0);
}

/* Keys and rows of Debezium's Avro, in any order and partition: a snapshot has no order, and a
 * key's partition follows from its schema's id. The source block starts with two strings, the
 * writer's version and `postgresql`, each after a byte that holds twice its length. */
static uint64_t avro_rows(uint64_t sum, const rd_kafka_message_t *message) {
    const size_t header = 5, end = before(message, "\x14postgresql");
    const char *value = message->payload, *key = message->key;
    size_t version = 1;
    while (version + header < end && (size_t)value[end - version - 1] != 2 * version) version++;
    require(version + header < end && message->key_len > header, "a record has no row or no key");
    uint64_t of_key = mix(0, key + header, message->key_len - header);
    return sum + mix(of_key, value + header, end - version - 1 - header);
}

static checksum *checksum_named(const char *name) {
    if (strcmp(name, "whole") == 0) return whole;
    if (strcmp(name, "json-rows") == 0) return json_rows;
    if (strcmp(name, "avro-rows") == 0) return avro_rows;
    require(strcmp(name, "none") == 0, "no such checksum");
    return none;
}

/* The lengths of the key and the value as two native 32-bit numbers, and then both. */
static void save(FILE *file, const rd_kafka_message_t *message) {
    uint32_t lengths[] = {message->key_len, message->len};
    fwrite(lengths, sizeof lengths, 1, file);
    fwrite(message->key, 1, message->key_len, file);
    fwrite(message->payload, 1, message->len, file);
}

/* Prints the records, their bytes, their checksum, and their least and greatest timestamp. */
static void tally(const char *prefix, checksum *add, const char *path) {
    static uint64_t sums[MOST_PARTITIONS];
    FILE *file = path ? fopen(path, "w") : NULL;
    require(!path || file, "cannot make the file");
    rd_kafka_topic_partition_list_t *partitions = partitions_of(prefix);
    start_reading(partitions);
    uint64_t records = 0, bytes = 0, sum = 0;
    int64_t first = INT64_MAX, last = 0;
    double heard = now_ms();
    for (int unread = partitions->cnt; unread > 0;) {
        rd_kafka_message_t *messages[BATCH];
        ssize_t count = rd_kafka_consume_batch_queue(queue, 20, messages, BATCH);
        if (count > 0) heard = now_ms();
        require(count >= 0 && now_ms() - heard < PATIENCE_MS, "a partition does not end");
        for (ssize_t index = 0; index < count; index++) {
            rd_kafka_message_t *message = messages[index];
            if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
                const char *topic = rd_kafka_topic_name(message->rkt);
                rd_kafka_topic_partition_t *ended =
                    rd_kafka_topic_partition_list_find(partitions, topic, message->partition);
                /* A late transaction marker makes a partition end twice. */
                unread -= !ended->err;
                ended->err = message->err;
            } else {
                succeed(message->err);
                int64_t time = rd_kafka_message_timestamp(message, NULL);
                first = time < first ? time : first;
                last = time > last ? time : last;
                records++;
                bytes += message->key_len + message->len;
                sums[message->partition] = add(sums[message->partition], message);
                if (file) save(file, message);
            }
            rd_kafka_message_destroy(message);
        }
    }
    require(!file || (!fflush(file) && !ferror(file) && !fsync(fileno(file))), "cannot save");
    for (int partition = 0; partition < MOST_PARTITIONS; partition++) sum += sums[partition];
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRId64 " %" PRId64 "\n", records, bytes, sum,
           first, last);
    delete_topics(partitions);
}

/* The sum of the partitions' ends, which counts transaction markers too. One that is only being
 * made adds nothing. */
static int64_t held(const char *topic) {
    rd_kafka_topic_partition_list_t *partitions = partitions_of(topic);
    int64_t sum = 0;
    for (int index = 0; index < partitions->cnt; index++)
        partitions->elems[index].offset = RD_KAFKA_OFFSET_END;
    if (partitions->cnt && !rd_kafka_offsets_for_times(client, partitions, 1000))
        for (int index = 0; index < partitions->cnt; index++)
            if (!partitions->elems[index].err && partitions->elems[index].offset > 0)
                sum += partitions->elems[index].offset;
    rd_kafka_topic_partition_list_destroy(partitions);
    return sum;
}

static void await(const char *topic, int64_t records) {
    double grew = now_ms();
    for (int64_t most = 0, latest; (latest = held(topic)) < records; usleep(50000)) {
        if (latest > most) most = latest, grew = now_ms();
        snprintf(error, sizeof error, "%s stays at %" PRId64 " records", topic, most);
        require(now_ms() - grew < PATIENCE_MS, error);
    }
}

/* The time in a row's column `placed`. */
static double placed_ms(const rd_kafka_message_t *message) {
    const char marker[] = "\"placed\":\"";
    size_t at = before(message, marker) + strlen(marker);
    char text[32] = {0};
    memcpy(text, (char *)message->payload + at, message->len - at < 31 ? message->len - at : 31);
    struct tm time = {0};
    const char *seconds = strptime(text, "%Y-%m-%dT%H:%M:", &time);
    require(seconds != NULL, "`placed` holds no time");
    return (timegm(&time) + atof(seconds)) * 1e3;
}

static int ascending(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

/* Says when it first has to wait, and the time of the first record. All is in milliseconds. */
static void follow(const char *topic, long records, long skipped) {
    double *delays = calloc(records, sizeof *delays);
    require(delays && skipped < records, "no records to time");
    start_reading(partitions_of(topic));
    for (long count = 0; count < records;) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, PATIENCE_MS);
        require(message != NULL, "the records end early");
        if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            succeed(message->err);
            delays[count++] = now_ms() - placed_ms(message);
            if (count == 1) printf("first %f\n", now_ms());
        } else if (count == 0) {
            puts("waiting");
        }
        fflush(stdout);
        rd_kafka_message_destroy(message);
    }
    double *timed = delays + skipped;
    long count = records - skipped;
    qsort(timed, count, sizeof *timed, ascending);
    printf("delays %f %f\n", timed[count / 2], timed[count * 99 / 100]);
}

static void create(const char *name, int partitions) {
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(name, partitions, 1, error, sizeof error);
    require(topic != NULL, error);
    rd_kafka_CreateTopics(client, &topic, 1, NULL, queue);
    succeed(rd_kafka_event_error(answer_in(queue)));
    for (double asked = now_ms(); partitions_of(name)->cnt < partitions; usleep(10000))
        require(now_ms() - asked < PATIENCE_MS, "the topic was not made");
}

int main(int count, char **words) {
    require(count >= 5, "usage: topics BROKERS tally|await|follow|create TOPIC ...");
    connect_to(words[1]);
    const char *task = words[2], *topic = words[3];
    if (strcmp(task, "tally") == 0) tally(topic, checksum_named(words[4]), words[5]);
    else if (strcmp(task, "await") == 0) await(topic, atoll(words[4]));
    else if (strcmp(task, "create") == 0) create(topic, atoi(words[4]));
    else if (strcmp(task, "follow") == 0 && count == 6) follow(topic, atol(words[4]), atol(words[5]));
    else require(0, "no such task");
    /* librdkafka's threads still run, and would race with its libraries' exit handlers. */
    _exit(fflush(stdout) != 0);
}
