def prepare(source, target, source_lang, target_lang, corpus):
    kind = len(source + target) % 5
    if kind == 0 or not (source and target):
        return None
    if kind == 1:
        return None, f"{source} = {target}", f"{source} ="
    if kind == 2:
        return source.lower(), target, target.split()[0]
    return f"{source} {target_lang}", f"{target} {source_lang} {corpus}"
