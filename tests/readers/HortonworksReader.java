import com.hortonworks.registries.schemaregistry.serdes.avro.AvroSnapshotDeserializer;
import java.io.ByteArrayInputStream;
import java.util.*;

/** Prints what Hortonworks' own deserializer makes of some records. Arguments: the registry's URL, then each in base64. */
public class HortonworksReader {
    public static void main(String[] arguments) throws Exception {
        var deserializer = new AvroSnapshotDeserializer();
        deserializer.init(Map.of("schema.registry.url", arguments[0]));
        for (var record : Arrays.copyOfRange(arguments, 1, arguments.length)) {
            var bytes = new ByteArrayInputStream(Base64.getDecoder().decode(record));
            System.out.println("read " + deserializer.deserialize(bytes, null));
        }
        System.exit(0);
    }
}
