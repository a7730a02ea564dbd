from tests.readers.reading import corpus, texts, write


def test_a_document_keeps_its_white_space_with_crlf_as_lf(read, any_block_size):
    assert read("documents", "\ufeff  Tür\r\n\r\na\rb \n") == [(1, "  Tür\n\na\rb \n")]


def test_an_empty_document_is_a_row(read):
    assert read("documents", "") == [(1, "")]


def test_a_folder_is_read_in_depth_without_what_file_managers_leave(tmp_path):
    litter = dict.fromkeys(["b/.DS_Store", "b/Thumbs.db", "b/.git/HEAD"], b"\xff")
    write(tmp_path, {"b/2.txt": "two", "b/1/x": "one", **litter})
    assert texts(corpus("documents", "b"), tmp_path) == [("one",), ("two",)]
