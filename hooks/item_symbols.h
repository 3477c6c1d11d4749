#pragma once

// The functions that make descriptors or threads, each with the function of items.cc that finds what it made.
// Those that are left out, and raw system calls, are still counted: they only lack a line.
#define MEMVIGIL_ITEM_SYMBOLS(X) \
  X(open, returned)              \
  X(open64, returned)            \
  X(__open_2, returned)          \
  X(__open64_2, returned)        \
  X(openat, returned)            \
  X(openat64, returned)          \
  X(__openat_2, returned)        \
  X(__openat64_2, returned)      \
  X(creat, returned)             \
  X(creat64, returned)           \
  X(mkstemp, returned)           \
  X(mkstemp64, returned)         \
  X(mkostemp, returned)          \
  X(mkostemp64, returned)        \
  X(shm_open, returned)          \
  X(memfd_create, returned)      \
  X(dup, returned)               \
  X(socket, returned)            \
  X(accept, returned)            \
  X(accept4, returned)           \
  X(eventfd, returned)           \
  X(epoll_create, returned)      \
  X(epoll_create1, returned)     \
  X(timerfd_create, returned)    \
  X(inotify_init, returned)      \
  X(inotify_init1, returned)     \
  X(fcntl, duplicated)           \
  X(fcntl64, duplicated)         \
  X(pipe, pair_in<0>)            \
  X(pipe2, pair_in<0>)           \
  X(socketpair, pair_in<3>)      \
  X(recvmsg, received)           \
  X(fopen, in_stream)            \
  X(fopen64, in_stream)          \
  X(tmpfile, in_stream)          \
  X(tmpfile64, in_stream)        \
  X(popen, in_stream)            \
  X(opendir, in_directory)       \
  X(pthread_create, started_thread)
