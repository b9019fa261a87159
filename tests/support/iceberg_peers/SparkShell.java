import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;

/** Runs each line of input as SQL, and answers with a line of JSON that has "rows" or "error". */
public class SparkShell {
  public static void main(String[] arguments) throws IOException {
    PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.sparkContext().setLogLevel("WARN");
    ObjectMapper json = new ObjectMapper();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String statement; (statement = input.readLine()) != null; ) {
      Map<String, Object> answer;
      try {
        answer = Map.of("rows", asJson(spark.sql(statement)));
      } catch (Exception error) {
        error.printStackTrace();
        answer = Map.of("error", error + "; caused by " + error.getCause());
      }
      answers.println(json.writeValueAsString(answer));
    }
    System.exit(0);
  }

  /** Spark's simpler ways to JSON leave out a time's microseconds. */
  private static List<String> asJson(Dataset<Row> rows) {
    Map<String, String> options = Map.of("timestampFormat", "yyyy-MM-dd HH:mm:ss.SSSSSS");
    return rows.select(functions.to_json(functions.struct("*"), options)).as(Encoders.STRING()).collectAsList();
  }
}
