from test_attach import attach_to_busy_threads, needs_gdb


@needs_gdb
def test_two_hundred_busy_processes_are_not_harmed(tmp_path):
    for index in range(200):
        attach_to_busy_threads(tmp_path / str(index))
