"""Message codecs, bags and dataset converters."""
