"""One JVM for the whole daemon, in a process of its own, which parses user agents for all the workers."""
