// Allocates enough to be worth watching while the loader is still at work, and notes the threads it then
// sees.
#include <sys/stat.h>

#include <cstdlib>

extern "C" {
int threads_while_loading = 0;
void* volatile loaded_block = nullptr;
}

[[gnu::constructor]] static void allocate_while_loading() {
  loaded_block = std::malloc(64 << 20);
  struct stat tasks {};
  stat("/proc/self/task", &tasks);
  threads_while_loading = static_cast<int>(tasks.st_nlink) - 2;
}
