import gzip

import numpy as np
import pytest

import pricezoo as pz

SPEC = pz.Demand("units ~ price + (1 | store)")
CLEAN = "store,price,units\nCafé Nord,1299.5,3\nHills,2.25,40\n"
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": "store;price;units\nCafé Nord;1.299,50;3\nHills;2,25;40\n",
    "dollars": 'store,price,units\nCafé Nord,"$1,299.50",3\nHills,$2.25,40\n',
    "euros": "store;price;units\nCafé Nord;1 299,50 €;3\nHills;2,25 €;40\n",
    "title": "Weekly sales, 2026\n\n" + CLEAN,
    "padded title": "Weekly sales,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, spec=SPEC, name="sales.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pz.read_table(tmp_path / name, spec, **options)

    return write_and_read


@pytest.mark.parametrize("spec", [SPEC, None], ids=["with a spec", "alone"])
@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_table(read, form, spec):
    expected = {"store": ["Café Nord", "Hills"], "price": [1299.5, 2.25], "units": [3, 40]}
    assert read(SAVED[form], spec).to_dict("list") == expected


def test_gzip_and_headers_in_capitals(read):
    table = read(gzip.compress(CLEAN.upper().encode()), name="sales.csv.gz")
    assert list(table["price"]) == [1299.5, 2.25]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["007", "7"], ["007", "7"]),
        (["NA", "EU"], ["EU", "NA"]),
        (["10.0", "2.0"], [2, 10]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["9007199254740993", "9007199254740992"], [2**53, 2**53 + 1]),
    ],
)
def test_labels_keep_their_identity(read, cells, levels):
    lines = [f"{cell},{n + 1},{n**2}" for n, cell in enumerate(cells * 2)]
    table = read("\n".join(["store,price,units", *lines]))
    assert SPEC.design(table).factors[0].levels == levels


def test_a_brand_called_total_and_a_note_on_two_lines_are_kept(read):
    table = read('store,price,units,note\nTotal,1,2,"late,\nagain"\nTotal,2,3,\n')
    assert list(table["units"]) == [2, 3]


def test_trailing_minus_signs_and_full_width_digits_are_numbers(read):
    table = read("a;b;c\n0,25-;\uff11\uff12;5,-\n1,5;\uff13;7,-\n", None)
    assert table.to_dict("list") == {"a": [-0.25, 1.5], "b": [12, 3], "c": ["5,-", "7,-"]}


def test_percentages_brackets_and_booleans(read):
    table = read("cut,margin,promo\n12.5%,(3.50),TRUE\n0%,4,false\n", None)
    assert table.to_dict("list") == {"cut": [0.125, 0], "margin": [-3.5, 4], "promo": [True, False]}


@pytest.mark.parametrize(
    "text", ["store;price;units\nA;1.299;3\n", 'store,price,units,aisles\nA,1.299,3,"1,2"\n']
)
def test_an_open_decimal_mark_is_asked_for(read, text):
    with pytest.raises(pz.InputError, match=r"'1.299' on line 2 .* --decimal"):
        read(text)
    assert [read(text, decimal=mark)["price"].item() for mark in ".,"] == [1.299, 1299]


def test_another_column_can_settle_the_decimal_mark(read):
    assert read("store;price;units\nA;2,5;1.299\n")["units"].item() == 1299


def test_messages_count_the_lines_of_the_file(read):
    table = read("Sales\n\n" + CLEAN + "\nHills,#N/A,5\n")
    with pytest.raises(pz.InputError, match=r"'price' is missing in 1 row \(line 7\)"):
        SPEC.design(table)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no table"),
        ("store,price,units\n", "no rows below"),
        (CLEAN + "Hills, East,2,3\n", "Line 4 .* quote it"),
        (CLEAN + "Total,1301.75,43\n", "Line 4 .* is a total"),
        (CLEAN + "Subtotal,1,43\nLake,1,2\nTotal,1,45\n", "Line 4 .* is a total"),
        ('price,units,store\n1,2,A\n1,2,"A\n2,3,B\n', "quote on line 3"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_unusable_files_name_the_cause(read, content, cause):
    with pytest.raises(pz.InputError, match=cause):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(pz.InputError, match=r"Cannot read .*absent\.csv"):
        pz.read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("marks", [".,", ",.", ", ", ".'"])
def test_random_amounts_survive_any_locale(read, marks):
    rng = np.random.default_rng(0)
    amounts = (rng.lognormal(5, 4, 200) * rng.choice([-1, 1], 200)).round(2)
    cells = [f"{amount:,.2f}".translate(str.maketrans(".,", marks)) for amount in amounts]
    table = read("store;price;units\n" + "".join(f"A;{cell};1\n" for cell in cells))
    np.testing.assert_array_equal(table["price"], amounts)


ROWS = "A,2,3\nA,3,5\nB,2.5,8\nB,4,1\n"


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (ROWS + "All stores,2.9,17\n", 6),
        (ROWS + ",11.5,17\n", 6),
        ("Total,2.9,17\n" + ROWS, 2),
        ("A,2,3\nA,3,5\nA Total,2.5,8\nB,2.5,8\nB,4,1\nB Total,3.25,9\n", 4),
    ],
)
def test_a_row_that_adds_up_others_is_refused_whatever_its_name(read, rows, line):
    with pytest.raises(pz.InputError, match=f"Line {line} .* is a total"):
        read("store,price,units\n" + rows)


@pytest.mark.parametrize(
    "rows", ["A,1,1\nB,2,2\nC,3,3\n", "A,1,1\nB,2,2\nTotal Wine,3,3\nTotal Wine,2,1\n"]
)
def test_a_sum_by_chance_is_kept(read, rows):
    assert len(read("store,price,units\n" + rows)) == rows.count("\n")


@pytest.mark.parametrize("cells", [("0.1", "5%"), ("0.25", "0,5"), ("$5", "€5")])
def test_numbers_in_two_styles_do_not_become_a_factor(read, cells):
    text = "units;deal\n3;{}\n4;{}\n".format(*cells)
    with pytest.raises(pz.InputError, match=r"on line 3 has another unit .* C\(deal\)"):
        read(text, pz.Demand("units ~ deal"))
    assert tuple(read(text, pz.Demand("units ~ C(deal)"))["deal"]) == cells
