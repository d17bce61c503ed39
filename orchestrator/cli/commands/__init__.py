"""The commands of `orchestrate`. Each module parses arguments, calls the library and prints."""
