"""Starting and limiting processes: the watchdog, the sandbox, and threads that wait on them."""
