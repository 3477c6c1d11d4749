// A plugin whose constructor takes a lock of the program's.

extern "C" void enrol_plugin();

__attribute__((constructor)) static void enrol() { enrol_plugin(); }
