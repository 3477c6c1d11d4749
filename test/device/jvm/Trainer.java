/** Trains on a flat Java heap, while its native side leaks device memory. It never marks a step. */
public class Trainer {
  private static native int forward(long bytes);

  private static native int backward(long bytes, boolean leak);

  /** Arguments: the JNI library, "leak" or "fixed", and a file that says when to stop. */
  public static void main(String[] arguments) throws InterruptedException {
    System.load(arguments[0]);
    while (!new java.io.File(arguments[2]).exists()) {
      int error = forward(64 << 20) | backward(1 << 20, arguments[1].equals("leak"));
      if (error != 0) {
        throw new RuntimeException("allocation failed; Error code: [" + error + "]");
      }
      Thread.sleep(20);
    }
  }
}
