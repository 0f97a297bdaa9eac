"""What the package needs of the operating system: files, processes, signals and threads."""
