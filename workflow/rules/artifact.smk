# A shard's ids and keep-mask -> final verdicts, and its rows by length.
use rule job as filter with:
    output:
        result="filter/{key}",
    log:
        "logs/filter/{key}.log",


# All shards' rows by length -> each split's class table and order.
use rule job as sort with:
    output:
        result="sort/{key}",
    log:
        "logs/sort/{key}.log",


# All of the above -> store/<dataset>/<version>/, which becomes the last build.
use rule job as publish with:
    output:
        result="publish/{key}",
    log:
        "logs/publish/{key}.log",


# A version that the store already has -> the last build.
use rule job as point with:
    output:
        result="point/{key}",
    log:
        "logs/point/{key}.log",
