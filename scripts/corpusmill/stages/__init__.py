"""The stages. Each is the module of its rule's name, with `run(task, output, threads)`."""
