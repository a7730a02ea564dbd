# A shard's ids and keep-mask -> final verdicts, and its rows by length.
use rule job as filter with:
    output:
        done=build.output("filter"),
    log:
        "logs/filter/{key}.log",


# All shards' rows by length -> each split's class table and order.
use rule job as sort with:
    output:
        done=build.output("sort"),
    log:
        "logs/sort/{key}.log",


# All of the above -> store/<dataset>/<version>/, which becomes the last build.
use rule job as publish with:
    output:
        done=build.output("publish"),
    log:
        "logs/publish/{key}.log",


# A version that the store already has -> the last build.
use rule job as point with:
    output:
        done=build.output("point"),
    log:
        "logs/point/{key}.log",
