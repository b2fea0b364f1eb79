"""Limits on what a message may hold, each well above real use."""

MAX_MESSAGE_BYTES = 512 * 1024
MAX_BODY_BYTES = 8 * 1024 * 1024  # over HTTP
MAX_BODY_EVENTS = 10_000
MAX_ANSWERS_BYTES = 32 << 20  # of one array of requests
MAX_BODY_REQUESTS = 1000
MAX_ID_BYTES = 256
MAX_TITLE_CHARACTERS = 4096
MAX_ATTRIBUTES = 256
MAX_ATTRIBUTE_NAME_CHARACTERS = 256
MAX_ATTRIBUTE_VALUES = 4096  # over all of one user's or item's attributes
MAX_ATTRIBUTE_CHARACTERS = 32_768
MAX_EMBEDDING_LENGTH = 4096
MAX_SECONDS_AHEAD = 3600
MAX_MARK_KEYS = 33  # of erasure marks, for users and for items: a namespace's own key and 32 imported ones

MAX_LIST_LENGTH = 1000
MAX_OFFSET = 100_000
MAX_GROUP_SIZE = 100
MAX_HISTORY_LENGTH = 1000
MAX_LISTED_IDS = 10_000  # `exclude` and `candidates`
MAX_FILTER_VALUES = 1000
MAX_FILTER_VALUES_IN_ALL = 10_000
MAX_POSITIONS = 4096  # `after`
MAX_BOOSTS = 32
MAX_BOOST_FACTOR = 1e9  # The least is its inverse.
MAX_PINS = 100
MAX_CAPPED_ATTRIBUTES = 8  # `at_most`
MAX_RULED_OFFSET = 10_000  # with `pin`, `at_most` or `explore`, which deal out every page before the one asked for
MAX_PLACEMENT_CHARACTERS = 64

MAX_EVENT_NAME_CHARACTERS = 64
MAX_DECLARED_EVENTS = 64
MAX_TRACKING_CHARACTERS = 1024
IMPRESSIONS_KEPT = 300  # of each user id
MAX_INTERACTION_VALUE = 1e15
