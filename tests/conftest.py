import signal

# A shell's background job is born ignoring Ctrl-C, and the tests of interruption need to hear it.
signal.signal(signal.SIGINT, signal.default_int_handler)
