"""`clean.language` with a fastText model, which is trained here on the sample's phrases."""

import pytest

import loaders
from tests.building import build_in, corpusmill_here, lines, parallel, sample, write
from tests.curating import dropped

fasttext = pytest.importorskip("fasttext")

# The sample's German stands in for Central Kurdish, which py3langid lacks.
KURDISH, ENGLISH = ([x for x in sample(f"train.{lang}") if len(x) > 20] for lang in ("de", "en"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fasttext")
    both = zip(KURDISH, ENGLISH, strict=False)
    rows = (f"__label__ckb_Arab {one}\n__label__sco_Latn {other}" for one, other in both)
    write(folder, None, {"rows.txt": lines(rows)})
    trained = fasttext.train_supervised(
        str(folder / "rows.txt"),
        dim=8,
        minn=2,
        maxn=3,
        bucket=500,
        epoch=20,
        lr=0.5,
        thread=1,
        verbose=0,
    )
    trained.save_model(str(folder / "model.bin"))
    trained.quantize(qnorm=True, cutoff=300)
    trained.save_model(str(folder / "model.ftz"))
    return folder


@pytest.fixture
def model(models):
    return (models / "model.bin").read_bytes()


def project(model, lang="ckb", **language):
    good = [
        {lang: one, "en": other}
        for one, other in zip(sample("valid.de"), sample("valid.en"), strict=True)
    ]
    rows = [
        *good[:8],
        {lang: ENGLISH[0], "en": ENGLISH[1]},
        {lang: KURDISH[0], "en": " ".join(KURDISH[:3])},
    ]
    clean = {"language": {"model": "model.bin", **language}}
    config, files = parallel({"c": {"train": rows}}, [[lang, "en"]], clean=clean)
    return config, files | {"model.bin": model}


@pytest.mark.slow
def test_it_judges_the_languages_that_it_has_and_py3langid_the_others(model, tmp_path):
    config, files = project(model)
    data = loaders.load(build_in(tmp_path, config, files) / "mt")
    assert dropped(data.path) == {("c", 9): ("language",), ("c", 10): ("language",)}
    store = build_in(tmp_path, config | {"shard_mb": 0.0003, "store": "other"})
    assert loaders.load(store / "mt").version == data.version
    store = build_in(tmp_path, *project(model, skip=["en"], min_probability=0))
    assert dropped(store / "mt") == {}


@pytest.mark.slow
def test_a_quantized_model_loads_only_whole(models, tmp_path):
    from corpusmill.cleaning.language_model import FastTextModel

    assert FastTextModel(models / "model.ftz").labels_of("ckb_IQ") == {"__label__ckb_Arab"}
    write(tmp_path, None, {"cut.ftz": (models / "model.ftz").read_bytes()[:-1]})
    with pytest.raises(loaders.InputError, match="is cut short"):
        FastTextModel(tmp_path / "cut.ftz")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "lang", "message"),
    [
        (None, "ckb_Latn", "cannot check 'ckb_Latn'"),
        (0, "ckb", "Name a fastText model"),
        (200, "ckb", "Name a fastText model"),
        (-9, "ckb", "Name a fastText model"),
    ],
)
def test_a_model_that_is_cut_short_or_lacks_the_script_is_refused(
    model, tmp_path, size, lang, message
):
    write(tmp_path, *project(model[:size], lang))
    assert message in corpusmill_here("build", cwd=tmp_path).stderr
