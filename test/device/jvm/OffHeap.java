import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.Deflater;

/** Usage: OffHeap leak|stress|fill|garbage SECONDS */
public class OffHeap {
  static final List<Object> kept = new ArrayList<>();

  static void stageBatch() {
    kept.add(ByteBuffer.allocateDirect(1 << 18)); // BUFFER
  }

  static void compressBatch() {
    kept.add(new Deflater()); // JNI
  }

  /** Native memory from compiled code, in critical regions and out of them, beside garbage. */
  static long churn(int turn) {
    byte[] input = new byte[1000 + turn % 50000];
    Deflater deflater = new Deflater();
    deflater.setInput(input);
    deflater.finish();
    deflater.deflate(new byte[200]);
    long read = deflater.getBytesRead();
    deflater.end();
    return read - input.length + ByteBuffer.allocateDirect(1 + turn % 200000).get(0);
  }

  static void stress(long until) throws Exception {
    AtomicLong faults = new AtomicLong();
    Runnable work = () -> {
      for (int turn = 0; turn < 2000; turn++) faults.addAndGet(churn(turn * 97));
    };
    Thread daemon = new Thread(() -> {
      while (true) work.run();
    });
    daemon.setDaemon(true);
    daemon.start();
    while (System.nanoTime() < until) {
      List<Thread> threads = new ArrayList<>();
      for (int index = 0; index < 16; index++) threads.add(new Thread(work));
      threads.forEach(Thread::start);
      System.gc();
      for (Thread thread : threads) thread.join();
    }
    System.out.println("faults " + faults);
    System.exit(0);
  }

  public static void main(String[] arguments) throws Exception {
    long until = System.nanoTime() + Long.parseLong(arguments[1]) * 1_000_000_000L;
    if (arguments[0].equals("stress")) stress(until);
    while (System.nanoTime() < until) {
      if (arguments[0].equals("fill")) {
        kept.add(new byte[1 << 20]);
      } else if (arguments[0].equals("garbage")) {
        ByteBuffer.allocateDirect(1 << 18);
      } else {
        stageBatch();
        compressBatch();
      }
      Thread.sleep(15);
    }
  }
}
