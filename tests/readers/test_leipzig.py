import pytest

from corpusmill import readers
from loaders.errors import InputError
from tests.readers.reading import corpus, locate, numbered, tarred, texts, write

NEWS = {
    "news/news-sentences.txt": '1\t"Ein Hund.\r\n2\t3 Hunde\tbellen.\r\n',
    "news/news-words.txt": '2\t"\t"\t9\n101\tHund\thund\t2\n102\tEin\tein\t1\n',
}
WIKI = {
    "wiki/wiki-sentences.txt": "7\tDer Hund.\n",
    "wiki/wiki-words.txt": "101\tHund\t5\n102\tDer\t4\n",
}


def statistics(model, folder):
    return readers.statistics(model, [source.files for source in locate(model, folder)])


@pytest.mark.parametrize(
    "files",
    [
        NEWS | WIKI,
        {"news.tar.gz": tarred(NEWS), "wiki.tgz": tarred(WIKI)},
        {"news.tar.gz": tarred(NEWS), "wiki.tar.gz": tarred(WIKI), **WIKI, "README": "x"},
    ],
    ids=["folders", "archives", "unpacked-in-place"],
)
@pytest.mark.parametrize("name", ["raw", "raw/*"])
def test_folders_and_archives_give_the_same_rows_and_counts(tmp_path, files, name):
    write(tmp_path / "raw", files)
    model = corpus("leipzig", name)
    assert numbered(model, tmp_path) == [
        (1, '"Ein Hund.'),
        (2, "3 Hunde\tbellen."),
        (1, "Der Hund."),
    ]
    assert readers.has_statistics(model)
    assert statistics(model, tmp_path) == {"distinct_words": 4, "running_words": 12}


def test_without_every_word_list_there_are_rows_but_no_counts(tmp_path):
    write(tmp_path, NEWS | {"wiki/wiki-sentences.txt": "1\tJa.\n"})
    model = corpus("leipzig", ["wiki", "news"])
    assert texts(model, tmp_path)[0] == ("Ja.",)
    assert statistics(model, tmp_path) == {}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a-sentences.txt": "1\tJa.\n2015 war es.\n"}, "a-sentences.txt, line 2: expected a num"),
        ({"notes.txt": "x"}, "holds no Leipzig corpus"),
        ({"a.tar.gz": tarred({"notes.txt": "x"})}, "a.tar.gz holds 0 files"),
        ({"a.tar.gz": tarred(NEWS | WIKI)}, "a.tar.gz holds 2 files"),
        ({"a.tar.gz": tarred(NEWS)[:-6]}, "a.tar.gz is damaged"),
    ],
)
def test_what_is_not_a_leipzig_corpus_is_refused(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(InputError, match=message):
        texts(corpus("leipzig", "."), tmp_path)


def test_a_broken_word_list_is_refused_by_line(tmp_path):
    write(tmp_path, WIKI | {"wiki/wiki-words.txt": "101\tHund\t5\n102\tDer\n"})
    with pytest.raises(InputError, match=r"wiki-words.txt, line 2"):
        statistics(corpus("leipzig", "wiki"), tmp_path)
