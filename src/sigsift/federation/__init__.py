"""The Federation of Mucha and von Toerne: a router sends each event to a local expert."""
