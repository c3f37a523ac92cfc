import signal

# A background job inherits an ignored SIGINT, under which no test of Ctrl-C could cancel its call.
signal.signal(signal.SIGINT, signal.default_int_handler)
