# A shard's text -> a verdict on each row by itself, and what other rules want noted of it.
use rule concatenate as clean with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        checks=build.jobs_of("count"),
    output:
        verdicts=build.output("clean"),
    log:
        build.log("clean"),


# A shard -> what one rule or edit must know of it, such as signatures, ranks or overlaps.
use rule concatenate as annotate with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score"),
        verdicts=build.jobs_of("clean", "decide", "filter"),
        fitted=build.jobs_of("fit"),
    output:
        annotations=build.output("annotate"),
    log:
        build.log("annotate"),


# Many shards -> one thing for all of them, such as an index, a threshold or the held-out rows.
use rule concatenate as fit with:
    input:
        text=build.jobs_of("concatenate", "preprocess"),
        verdicts=build.jobs_of("clean", "decide"),
        annotations=build.jobs_of("annotate"),
        parts=build.jobs_of("fit"),
    output:
        fitted=build.output("fit"),
    log:
        build.log("fit"),


# One range of all shards' keys -> links from each copy to the first.
use rule concatenate as deduplicate with:
    input:
        hashes=build.jobs_of("clean", "decide", "annotate"),
        links=build.jobs_of("deduplicate"),
    output:
        links=build.output("deduplicate"),
    log:
        build.log("deduplicate"),


# A shard's verdicts, and what the rules have found -> its new verdicts, with each copy's match.
use rule concatenate as decide with:
    input:
        verdicts=build.jobs_of("clean", "decide"),
        text=build.jobs_of("concatenate", "preprocess"),
        scores=build.jobs_of("score"),
        found=build.jobs_of("annotate", "fit", "deduplicate"),
    output:
        verdicts=build.output("decide"),
    log:
        build.log("decide"),
