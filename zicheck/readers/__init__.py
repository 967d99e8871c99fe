"""From storage to named elements: one file a format, behind `source.InputFile`."""
