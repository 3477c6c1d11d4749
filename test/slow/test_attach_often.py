from test_attach import attach_to_busy_threads, interrupt_attach


def test_two_hundred_busy_processes_are_not_harmed(tmp_path):
    for index in range(200):
        attach_to_busy_threads(tmp_path / str(index))


def test_a_thousand_interruptions_leave_the_job_whole(tmp_path):
    for seed in range(1000):
        interrupt_attach(tmp_path / str(seed), seed)
