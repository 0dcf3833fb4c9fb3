import java.io.*;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka's own Java clients.
 *
 * <p>`names` prints each of their properties with its default. `produce BROKERS TOPIC` sends each
 * line of its input as a key. `consume BROKERS TOPIC…` prints each committed record as its topic,
 * partition, key and value, with tabs between.
 */
public class JavaClient {
    public static void main(String[] arguments) throws Exception {
        var out = new PrintWriter(System.out);
        switch (arguments[0]) {
            case "names" -> {
                for (var definition : List.of(ProducerConfig.configDef(), ConsumerConfig.configDef())) {
                    definition.defaultValues().forEach((name, value) -> out.println(name + "=" + text(value)));
                    definition.names().stream().filter(name -> !definition.defaultValues().containsKey(name)).forEach(name -> out.println(name + "="));
                }
            }
            case "produce" -> {
                Map<String, Object> settings = Map.of("bootstrap.servers", arguments[1]);
                try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                    var keys = new BufferedReader(new InputStreamReader(System.in, "UTF-8")).lines();
                    keys.forEach(key -> producer.send(new ProducerRecord<>(arguments[2], key, "")));
                }
            }
            default -> consume(arguments[1], List.of(arguments).subList(2, arguments.length), out);
        }
        out.flush();
    }

    static String text(Object value) {
        if (value instanceof List<?> list) {
            return String.join(",", list.stream().map(JavaClient::text).toList());
        }
        return value instanceof Class<?> type ? type.getName() : Objects.toString(value, "");
    }

    static void consume(String brokers, List<String> topics, PrintWriter out) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "fetch.max.wait.ms", 10);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var found = topics.stream().flatMap(topic -> consumer.partitionsFor(topic).stream());
            var partitions = found.map(partition -> new TopicPartition(partition.topic(), partition.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    out.println(record.topic() + "\t" + record.partition() + "\t" + record.key() + "\t" + record.value());
                }
            }
        }
    }
}
