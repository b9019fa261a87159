// The package gives access to RESTObjectMapper.
package org.apache.iceberg.rest;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.RegisterTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.responses.ConfigResponse;
import org.apache.iceberg.rest.responses.ErrorResponse;

/**
 * Serves Iceberg's own handlers on loopback, until its input ends. The arguments are the JdbcCatalog's properties, as
 * name=value. The first line of output is the port.
 */
public class RestCatalog {
  private static final Map<String, Integer> STATUSES =
      Map.of(
          "IllegalArgumentException", 400,
          "ValidationException", 400,
          "UnsupportedOperationException", 406,
          "NoSuchNamespaceException", 404,
          "NoSuchTableException", 404,
          "AlreadyExistsException", 409,
          "CommitFailedException", 409);
  private static final JdbcCatalog CATALOG = new JdbcCatalog();

  public static void main(String[] arguments) throws IOException {
    Map<String, String> properties = new HashMap<>();
    Arrays.stream(arguments).map(text -> text.split("=", 2)).forEach(pair -> properties.put(pair[0], pair[1]));
    CATALOG.setConf(new Configuration());
    CATALOG.initialize("rest", properties);
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 64);
    server.createContext("/v1/", RestCatalog::serve);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
    System.out.println(server.getAddress().getPort());
    System.in.read();
    System.exit(0);
  }

  private static void serve(HttpExchange exchange) throws IOException {
    int status = 200;
    Object answer;
    try {
      answer = answer(exchange);
    } catch (Throwable error) {
      error.printStackTrace();
      String type = error.getClass().getSimpleName();
      status = STATUSES.getOrDefault(type, 500);
      answer = ErrorResponse.builder().responseCode(status).withType(type).withMessage(error.toString()).build();
    }
    try (exchange) {
      // This server may close a connection unannounced, and Spark does not repeat a POST that meets one.
      exchange.getResponseHeaders().set("Connection", "close");
      if (answer == null || exchange.getRequestMethod().equals("HEAD")) {
        exchange.sendResponseHeaders(status == 200 ? 204 : status, -1);
        return;
      }
      byte[] body = RESTObjectMapper.mapper().writeValueAsBytes(answer);
      exchange.getResponseHeaders().set("Content-Type", "application/json");
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  private static Object answer(HttpExchange exchange) throws IOException {
    byte[] body = exchange.getRequestBody().readAllBytes();
    String[] parts = exchange.getRequestURI().getRawPath().substring("/v1/".length()).split("/");
    Namespace namespace = parts.length > 1 ? RESTUtil.decodeNamespace(parts[1]) : null;
    TableIdentifier table = parts.length > 3 ? TableIdentifier.of(namespace, RESTUtil.decodeString(parts[3])) : null;
    for (int at = 1; at < parts.length; at += 2) {
      parts[at] = "*";
    }
    String route = exchange.getRequestMethod().replace("HEAD", "GET") + " " + String.join("/", parts);
    return switch (route) {
      case "GET config" -> ConfigResponse.builder().build();
      case "POST namespaces" -> CatalogHandlers.createNamespace(CATALOG, read(body, CreateNamespaceRequest.class));
      case "GET namespaces/*" -> CatalogHandlers.loadNamespace(CATALOG, namespace);
      case "GET namespaces/*/tables" -> CatalogHandlers.listTables(CATALOG, namespace);
      case "POST namespaces/*/tables" -> {
        CreateTableRequest request = read(body, CreateTableRequest.class);
        yield request.stageCreate()
            ? CatalogHandlers.stageTableCreate(CATALOG, namespace, request)
            : CatalogHandlers.createTable(CATALOG, namespace, request);
      }
      case "POST namespaces/*/register" ->
          CatalogHandlers.registerTable(CATALOG, namespace, read(body, RegisterTableRequest.class));
      case "GET namespaces/*/tables/*" -> CatalogHandlers.loadTable(CATALOG, table);
      case "POST namespaces/*/tables/*" ->
          CatalogHandlers.updateTable(CATALOG, table, read(body, UpdateTableRequest.class));
      case "POST namespaces/*/tables/*/metrics" -> null;
      default -> throw new UnsupportedOperationException(route);
    };
  }

  private static <T> T read(byte[] body, Class<T> type) throws IOException {
    return RESTObjectMapper.mapper().readValue(body, type);
  }
}
