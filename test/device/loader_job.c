/* Prints what lookups and weak references find. memvigil must change none of it.
 * One source gives the program and its libraries: NAME tells them apart, and RUNTIME makes one a CUDA
 * runtime. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#ifdef RUNTIME

int cudaFree(void* address) { return address == NULL ? RUNTIME : 0; }

#else

typedef int (*Function)(void*);

extern int cudaFree(void*) __attribute__((weak));
extern int cuMemFree_v2(void*) __attribute__((weak));
static Function const volatile kept = cuMemFree_v2;

int defined_everywhere(void* unused) { return unused == NULL ? NAME : 0; }

static void show(const char* what, Function function) {
  printf("%d %s: %d\n", NAME, what, function != NULL ? function(NULL) : -1);
}

static void look_up(const char* scope, void* handle) {
  static const char* const names[] = {"defined_everywhere", "cudaFree", "cuMemFree_v2", "cuNoSuchFunction",
                                      "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"};
  for (size_t index = 0; index < sizeof names / sizeof *names; ++index) {
    errno = EDOM;
    const Function found = (Function)dlsym(handle, names[index]);
    const int kept_errno = errno == EDOM;
    printf("%s, error %d, errno %d: ", scope, dlerror() != NULL, kept_errno);
    show(names[index], found);
  }
}

__attribute__((constructor)) static void report(void) {
  show("weak cudaFree", cudaFree);
  show("weak cuMemFree_v2", cuMemFree_v2);
  show("pointer in data", kept);
  if (cudaFree != NULL) printf("%d call: %d\n", NAME, cudaFree(NULL));
  look_up("default", RTLD_DEFAULT);
  look_up("next", RTLD_NEXT);
  look_up("program", dlopen(NULL, RTLD_LAZY));
}

#if NAME == 1
/* Loads each argument in turn: globally if it starts with '+'. */
int main(int count, char** paths) {
  for (int index = 1; index < count; ++index) {
    const int global = paths[index][0] == '+';
    void* library = dlopen(paths[index] + global, RTLD_LAZY | (global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (library == NULL) return puts(dlerror());
    look_up("handle", library);
    report();
  }
  return 0;
}
#endif

#endif
