import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;
import org.yaml.snakeyaml.Yaml;

/** The benchmark's worker for Redisson. src/protocol.rs defines what it reads and writes. */
public final class Worker {
    private static final int SAMPLE_BUFFER_BYTES = 4096;
    private static final int DEFAULT_POOL_SIZE = 64;
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

    private final Map<String, Object> job;
    private final Map<String, Object> load;
    private final Map<String, String> settings;
    private final RedissonClient client;
    private final FileOutputStream samples;
    private final CountDownLatch running;
    private volatile boolean stop;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        while (true) {
            // JSON is YAML, and Redisson already brings that parser.
            new Worker(new Yaml().load(nextLine())).serve();
        }
    }

    private static String nextLine() throws IOException {
        String line = INPUT.readLine();
        if (line == null) {
            System.exit(0);
        }
        return line;
    }

    private static Void fail(Throwable error) {
        System.out.println("error " + error.toString().replace('\n', ' '));
        Runtime.getRuntime().halt(1);
        return null;
    }

    @SuppressWarnings("unchecked")
    private static <T> T field(Map<String, Object> object, String name) {
        return (T) object.get(name);
    }

    private Worker(Map<String, Object> job) throws IOException {
        this.job = job;
        load = field(job, "load");
        settings = field(job, "settings");
        client = connect(field(job, "store"));
        samples = new FileOutputStream((String) job.get("samples"), true);
        running = new CountDownLatch((int) load.get("tasks"));
    }

    private RedissonClient connect(Map<String, Object> store) {
        Config config = new Config()
                .setCodec(StringCodec.INSTANCE)
                .setNettyThreads(Integer.parseInt(settings.get("netty_threads")));
        List<String> addresses = field(store, "addresses");
        String[] urls = addresses.stream().map(address -> "redis://" + address).toArray(String[]::new);
        // Opens all the connections that the tasks can use before the clock starts.
        int connections = Math.min((int) load.get("tasks"), DEFAULT_POOL_SIZE);
        switch ((String) store.get("topology")) {
            case "sentinel" -> config.useSentinelServers()
                    .setMasterName(field(store, "service"))
                    .addSentinelAddress(urls)
                    .setReadMode(ReadMode.MASTER)
                    .setMasterConnectionMinimumIdleSize(connections);
            case "cluster" -> config.useClusterServers()
                    .addNodeAddress(urls)
                    .setReadMode(ReadMode.MASTER)
                    .setMasterConnectionMinimumIdleSize(connections);
            default -> config.useSingleServer().setAddress(urls[0]).setConnectionMinimumIdleSize(connections);
        }
        RedissonClient client = Redisson.create(config);
        // The first lock also probes the server's commands and replicas.
        RLock first = client.getLock("first:" + client.getId());
        first.lock();
        first.unlock();
        return client;
    }

    private void serve() throws Exception {
        System.out.println("ok");

        nextLine();
        for (int index = 0; index < (int) load.get("tasks"); index++) {
            Task task = new Task((int) job.get("first_task") + index);
            if (settings.get("api").equals("async")) {
                task.runAsync();
            } else {
                new Thread(task::runBlocking).start();
            }
        }
        System.out.println("ok");

        nextLine();
        stop = true;
        running.await();
        samples.close();
        client.shutdown(0, 2, TimeUnit.SECONDS);
        System.out.println("ok");
    }

    private final class Task {
        private final long owner;
        private final long key;
        private final RLock exclusive;
        private final RLock shared;
        private final int readPercent = (int) load.get("read_percent");
        private final long workNanos = (int) load.get("work_us") * 1000L;
        // A fixed lease spares Redisson its watchdog, but costs a request for each of a multi-lock's separate locks.
        // A waiter for its read-write lock can miss a release and sleep out the lease, so that one is short.
        private final long leaseSeconds =
                "separate".equals(settings.get("multi")) ? -1 : "read_write".equals(load.get("kind")) ? 2 : 30;
        private final ByteBuffer buffer = ByteBuffer.allocate(SAMPLE_BUFFER_BYTES).order(ByteOrder.LITTLE_ENDIAN);
        private long asked, entered, left;
        private boolean reading;

        Task(int number) {
            owner = number + 1;
            key = (boolean) load.get("shared") ? 0 : number;
            String name = (String) job.get("stem") + key;
            shared = client.getReadWriteLock(name).readLock();
            exclusive = switch ((String) load.get("kind")) {
                case "exclusive" -> client.getLock(name);
                case "fair" -> client.getFairLock(name);
                case "read_write" -> client.getReadWriteLock(name).writeLock();
                case "keys" -> multiLock(name);
                default -> throw new IllegalArgumentException("no such lock: " + load.get("kind"));
            };
        }

        private RLock multiLock(String name) {
            List<String> names = IntStream.range(0, (int) load.get("size")).mapToObj(i -> name + ":" + i).toList();
            return settings.get("multi").equals("group")
                    ? client.getMultiLock(name, List.<Object>copyOf(names))
                    : client.getMultiLock(names.stream().map(client::getLock).toArray(RLock[]::new));
        }

        void runBlocking() {
            while (!stop) {
                RLock lock = ask();
                lock.lock(leaseSeconds, TimeUnit.SECONDS);
                work();
                lock.unlock();
                record();
            }
            finish();
        }

        void runAsync() {
            if (stop) {
                finish();
                return;
            }
            RLock lock = ask();
            lock.lockAsync(leaseSeconds, TimeUnit.SECONDS, owner)
                    .thenCompose(locked -> {
                        work();
                        return lock.unlockAsync(owner);
                    })
                    .thenRun(() -> {
                        record();
                        runAsync();
                    })
                    .exceptionally(Worker::fail);
        }

        private RLock ask() {
            reading = ThreadLocalRandom.current().nextInt(100) < readPercent;
            asked = System.nanoTime();
            return reading ? shared : exclusive;
        }

        private void work() {
            entered = System.nanoTime();
            do {
                left = System.nanoTime();
            } while (left - entered < workNanos);
        }

        private void record() {
            buffer.putLong(asked).putLong(entered).putLong(left).putLong(key << 1 | (reading ? 1 : 0));
            if (!buffer.hasRemaining()) {
                flush();
            }
        }

        private void flush() {
            try {
                samples.write(buffer.array(), 0, buffer.position());
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            buffer.clear();
        }

        private void finish() {
            flush();
            running.countDown();
        }
    }
}
