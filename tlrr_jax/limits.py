"""How large an input may be. `docs/inputs.md` and `docs/app.md` state the same figures."""

FILE_BYTES = 64 * 2**20  # Of annotations, predictions or words; of a workbook, unpacked.
UPLOAD_BYTES = 32 * 2**20  # Of a picture, or anything else, that is sent to the app.
ROWS = 1_000_000
COLUMNS = 1_000
ROWS_ABOVE_HEADER = 50
JSON_DEPTH = 100
JSON_CONTAINERS = 4_000_000  # Lists and objects.
XML_DEPTH = 100
XML_ELEMENTS = 1_000_000
SENTENCE_CHARACTERS = 20_000
SPANS_PER_QUERY = 1_000
FRAME_PIXELS = 8_192 * 8_192
FEATURE_WIDTH = 65_536
FEATURE_ROWS = 1_000_000  # Per video.
FEATURE_VALUES = 2**27  # Per video: 9 hours of 4,096 values a second.
RANKS = 10  # Of a query's answers. No metric looks further down, and the rest are not read.
