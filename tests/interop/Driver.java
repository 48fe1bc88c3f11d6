import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.logging.LogManager;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;

/**
 * A Redisson client that obeys one command per line of input, and answers each with one line.
 * One thread runs them all, so it is the holder of every lock.
 */
public final class Driver {
    private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private static RedissonClient client;

    public static void main(String[] arguments) throws Exception {
        // Netty complains at length about a client that is shut down in a hurry.
        LogManager.getLogManager().reset();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                OUT.println("= " + obey(line.split(" ")));
            } catch (Exception error) {
                OUT.println("= failed: " + error);
            }
        }
        System.exit(0);
    }

    private static Object obey(String[] words) throws Exception {
        switch (words[0]) {
            case "connect":
                connect(Long.parseLong(words[1]), words[2], Arrays.copyOfRange(words, 3, words.length));
                return true;
            case "disconnect":
                disconnect();
                return true;
            case "try":
                return lock(words[1], words[2]).tryLock();
            case "lock":
                lock(words[1], words[2]).lock();
                return true;
            case "unlock":
                lock(words[1], words[2]).unlock();
                return true;
            case "force":
                return lock(words[1], words[2]).forceUnlock();
            case "locked":
                return lock(words[1], words[2]).isLocked();
            case "work":
                return work(words[1].split(","), words[2], Long.parseLong(words[3]));
            default:
                throw new IllegalArgumentException(words[0]);
        }
    }

    /** The client's locks are left to expire. */
    private static void disconnect() {
        if (client != null) {
            client.shutdown(0, 0, TimeUnit.SECONDS);
            client = null;
        }
    }

    /** Any topology not named here is the name of a Sentinel service. */
    private static void connect(long watchdogMillis, String topology, String[] addresses) {
        disconnect();
        var config = new Config().setLockWatchdogTimeout(watchdogMillis).setThreads(2).setNettyThreads(2);
        switch (topology) {
            case "single":
                config.useSingleServer().setAddress(addresses[0]).setConnectionMinimumIdleSize(2);
                break;
            case "cluster":
            case "sharded":
            case "unsharded":
                config.useClusterServers().addNodeAddress(addresses).setReadMode(ReadMode.MASTER)
                        .setMasterConnectionMinimumIdleSize(2);
                break;
            default:
                config.useSentinelServers().setMasterName(topology).addSentinelAddress(addresses)
                        .setReadMode(ReadMode.MASTER).setMasterConnectionMinimumIdleSize(2);
        }
        client = Redisson.create(config);
        if (topology.endsWith("sharded")) {
            // 3.27 has no `shardedSubscriptionMode`, and its own choice depends on which node it happens to ask.
            ((Redisson) client).getCommandExecutor().getConnectionManager().getSubscribeService()
                    .setShardingSupported(topology.equals("sharded"));
        }
    }

    private static RLock lock(String kind, String name) {
        switch (kind) {
            case "plain":
                return client.getLock(name);
            case "read":
                return client.getReadWriteLock(name).readLock();
            case "write":
                return client.getReadWriteLock(name).writeLock();
            case "fair":
                return client.getFairLock(name);
            case "fenced":
                return client.getFencedLock(name);
            case "spin":
                return client.getSpinLock(name);
            case "multi":
                return client.getMultiLock(Stream.of(name.split(",")).map(client::getLock).toArray(RLock[]::new));
            default:
                throw new IllegalArgumentException(kind);
        }
    }

    /**
     * Runs a thread per kind until the counter of `name` reaches `goal`. Each reads it under the lock and pauses; then
     * a writer stores one more, and a reader looks again. Returns the writes, the reads and the reads that saw a change.
     */
    private static String work(String[] kinds, String name, long goal) throws Exception {
        RAtomicLong counter = client.getAtomicLong("counter:" + name);
        AtomicLong writes = new AtomicLong(), reads = new AtomicLong(), changes = new AtomicLong();
        ExecutorService threads = Executors.newCachedThreadPool();
        var jobs = Stream.of(kinds).map(kind -> threads.submit(() -> {
            RLock lock = lock(kind, name);
            for (long seen = 0; seen < goal; Thread.sleep(1)) {
                // A Java waiter can miss a Java writer's message, and `lock()` then sleeps for the whole lease.
                if (!lock.tryLock(2, TimeUnit.SECONDS)) {
                    continue;
                }
                long entered = System.nanoTime();
                try {
                    seen = counter.get();
                    Thread.sleep(1);
                    if (kind.equals("read")) {
                        reads.incrementAndGet();
                        changes.addAndGet(counter.get() == seen ? 0 : 1);
                    } else if (seen < goal) {
                        counter.set(seen + 1);
                        writes.incrementAndGet();
                    }
                } finally {
                    lock.unlock();
                }
                // Redisson's readers do not yield to writers, so they must not overlap for ever.
                if (kind.equals("read")) {
                    TimeUnit.NANOSECONDS.sleep(2 * (System.nanoTime() - entered));
                }
            }
            return null;
        })).collect(Collectors.toList());
        for (var job : jobs) {
            job.get();
        }
        threads.shutdown();
        return writes + " " + reads + " " + changes;
    }
}
