import com.google.protobuf.Message;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.stub.MetadataUtils;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.UUID;
import java.util.function.BiFunction;
import java.util.regex.Pattern;
import tunery.v1.ManagerServiceGrpc;
import tunery.v1.ManagerServiceGrpc.ManagerServiceBlockingStub;

/** Calls the manager at TUNERY_ADDRESS: each write once, through restarts. */
final class Manager implements AutoCloseable {
  /** How long a call waits for a manager that has gone away. */
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  private final ManagedChannel channel;
  private final boolean isLoopback;

  Manager() {
    var address = Pattern.compile("([^/@]+):(\\d{1,5})").matcher(setting("TUNERY_ADDRESS", "127.0.0.1:6789"));
    if (!address.matches()) {
      throw new IllegalArgumentException("TUNERY_ADDRESS must be HOST:PORT, as in 127.0.0.1:6789");
    }
    isLoopback = address.group(1).matches("localhost|127(\\.\\d+){3}|\\[::1]");
    var socket = new InetSocketAddress(address.group(1), Integer.parseInt(address.group(2)));
    if (socket.isUnresolved()) {
      throw new IllegalArgumentException("the host in TUNERY_ADDRESS is not known: " + address.group(1));
    }
    channel = NettyChannelBuilder.forAddress(socket).usePlaintext().build();
  }

  <Request extends Message, Reply> Reply call(
      BiFunction<ManagerServiceBlockingStub, Request, Reply> method, Request request) throws InterruptedException {
    Request identified = withRequestId(request);
    Instant end = null;
    for (long pause = 10; ; pause = Math.min(2 * pause, 1000)) {
      try {
        return method.apply(stub(), identified);
      } catch (StatusRuntimeException error) {
        end = end == null ? Instant.now().plus(PATIENCE) : end;
        if (error.getStatus().getCode() != Status.Code.UNAVAILABLE || Instant.now().isAfter(end)) {
          throw error;
        }
        if (pause == 640) {
          System.err.println("waiting for the manager: " + error.getMessage());
        }
        Thread.sleep(pause);
        channel.resetConnectBackoff();
      }
    }
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }

  @SuppressWarnings("unchecked")
  private static <Request extends Message> Request withRequestId(Request request) {
    var field = request.getDescriptorForType().findFieldByName("request_id");
    if (field == null || request.hasField(field)) {
      return request;
    }
    return (Request) request.toBuilder().setField(field, UUID.randomUUID().toString()).build();
  }

  private ManagerServiceBlockingStub stub() {
    var headers = new Metadata();
    headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), ("Bearer " + token()).strip());
    return ManagerServiceGrpc.newBlockingStub(channel).withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  /** TUNERY_TOKEN, or else the manager's own file, which is shown to no other host. */
  private String token() {
    String given = setting("TUNERY_TOKEN", "");
    if (!given.isEmpty() || !isLoopback) {
      return given;
    }
    String data = System.getProperty("os.name").startsWith("Mac") ? "/Library/Application Support" : "/.local/share";
    String home = setting("TUNERY_HOME", setting("XDG_DATA_HOME", System.getProperty("user.home") + data) + "/tunery");
    try {
      return Files.readString(Path.of(home, "token")).strip();
    } catch (IOException error) {
      // The manager says what is missing, unless it asks for no token.
      return "";
    }
  }

  private static String setting(String name, String otherwise) {
    String value = System.getenv(name);
    return value == null || value.isBlank() ? otherwise : value.strip();
  }
}
