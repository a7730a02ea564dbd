checkpoint inputs:
    """Wait for the raw files that the user's own rules make. The jobs are planned after this."""
    input:
        raw=build.raw_files,
        request=build.path("request"),
    output:
        done=touch(build.path("inputs")),
    localrule: True


checkpoint built:
    """Wait for the datasets. Only then is it known whether a version has changed."""
    input:
        datasets=build.last_jobs,
        plan=build.path("{corpusmill_run}/plan"),
    output:
        done=touch(build.path("{corpusmill_run}/built")),
    localrule: True
