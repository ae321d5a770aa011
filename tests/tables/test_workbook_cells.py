"""Error cells, merged ranges and summary rows are never read as blanks or as observations."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import pricezoo as pz

SPEC = pz.Demand("units ~ price + (1 | store)")
HEADER = ["store", "price", "units", "note"]
ROWS = [["A", 1.5, 30, "x"], ["A", 2.25, 12, "y"], ["B", 1.75, 19, "z"], ["B", 2.5, 7, "x"]]
ERRORS = ["#REF!", "#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#VALUE!"]


def write_workbook(path, rows, errors=None, merged=None):
    """Write `rows`, then `errors` as {cell: error} and `merged` as {range: value}."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        for cell, error in (errors or {}).items():
            sheet.write_formula(cell, "=1/0", None, error)
        for cell_range, value in (merged or {}).items():
            sheet.merge_range(cell_range, value, book.add_format())
    return path


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize(("cell", "name"), [("A3", "store"), ("B5", "price")])
def test_an_error_in_a_used_column_is_refused_by_cell(tmp_path, error, cell, name):
    path = write_workbook(tmp_path / "a.xlsx", [HEADER, *ROWS], {cell: error})
    with pytest.raises(pz.InputError) as raised:
        pz.read_table(path, SPEC)
    assert f"Column '{name}'" in str(raised.value)
    assert f"{error} (cell {cell})" in str(raised.value)


def test_an_error_in_an_optional_column_is_not_a_blank(tmp_path):
    rows = [["id", "task", "chosen", "price", "warranty"], [1, 1, 1, 2, 1], [1, 1, 0, 3, None]]
    spec = pz.Choice("chosen ~ price + warranty", respondent="id", task="task", optional="warranty")
    assert pz.read_table(write_workbook(tmp_path / "a.xlsx", rows), spec)["warranty"].count() == 1
    with pytest.raises(pz.InputError, match=r"#REF! \(cell E3\)"):
        pz.read_table(write_workbook(tmp_path / "a.xlsx", rows, {"E3": "#REF!"}), spec)


def test_an_error_in_an_unused_column_is_refused_once_the_column_is_used(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [HEADER, *ROWS], {"B3": "#REF!"})
    table = pz.read_table(path, pz.Demand("units ~ store"))
    assert table["price"].tolist() == [1.5, "#REF! (cell B3)", 1.75, 2.5]
    for formula in ("units ~ price", "units ~ log(price)"):
        with pytest.raises(pz.InputError, match=r"#REF! \(cell B3\)"):
            pz.Demand(formula).resolve_priors(table)


def test_errors_saved_as_text_are_refused_except_not_available_among_numbers(tmp_path):
    path = tmp_path / "a.csv"
    for row, cell in [("A,#DIV/0!,3", "B3"), ("#N/A,2,3", "A3")]:
        path.write_text(f"store,price,units\nA,1,2\n{row}\n")
        with pytest.raises(pz.InputError, match=rf"\(cell {cell}\)"):
            pz.read_table(path, SPEC)
    path.write_text("store,price,units\nA,1,2\nA,#N/A,3\n")
    assert pz.read_table(path, SPEC)["price"].isna().tolist() == [False, True]


def test_conjoint_readers_refuse_errors_only_in_the_columns_that_they_use(tmp_path):
    def write(name, rows, cell=None):
        return write_workbook(tmp_path / f"{name}.xlsx", rows, cell and {cell: "#REF!"})

    single = [["id", "task", "concept", "brand", "choice", "note"]]
    single += [[1, 1, 1, 1, 1, "a"], [1, 1, 2, 2, 0, "a"]]
    wide = [["id", "choice", "brand_1", "brand_2", "note"], [1, 1, "x", "y", "a"]]
    design = [["version", "task", "concept", "brand", "note"], [1, 1, 1, 1, "a"], [1, 1, 2, 2, "a"]]
    answers = [["id", "version", "Q1", "note"], [1, 1, 2, "a"]]
    options = {"attributes": ["brand"], "choices": "Q"}
    cases = [
        (lambda c: pz.read_single_csv(write("s", single, c), attributes=["brand"]), "D3 E3", "F3"),
        (lambda c: pz.wide_to_long(write("w", wide, c), alternatives=[1, 2]), "B2 D2", "E2"),
        (
            lambda c: pz.read_design(write("d", design, c), write("a", answers), **options),
            "D3",
            "E3",
        ),
        (
            lambda c: pz.read_design(write("d", design), write("a", answers, c), **options),
            "C2",
            "D2",
        ),
    ]
    for read, used_cells, unused_cell in cases:
        assert len(read(unused_cell)) == 2
        for cell in used_cells.split():
            with pytest.raises(pz.InputError, match=rf"spreadsheet error: #REF! \(cell {cell}\)"):
                read(cell)


@pytest.mark.parametrize("spec", [SPEC, None])
def test_a_merged_value_fills_its_range_and_a_merged_title_is_not_the_header(tmp_path, spec):
    merged = {"A1:D1": "Weekly sales", "A3:A4": "A", "A5:A6": "B", "B4:B5": 2.25, "B6:C6": 7}
    table = pz.read_table(
        write_workbook(tmp_path / "a.xlsx", [[], HEADER, *ROWS], None, merged), spec
    )
    assert table[HEADER[:3]].to_dict("list") == {
        "store": ["A", "A", "B", "B"],
        "price": [1.5, 2.25, 2.25, 7],
        "units": [30, 12, 19, 7],
    }


def test_merged_headers_are_read_once(tmp_path):
    merged = {f"{letter}1:{letter}2": name for letter, name in zip("ABC", HEADER, strict=False)}
    rows = [[], [], *(row[:3] for row in ROWS)]
    table = pz.read_table(write_workbook(tmp_path / "a.xlsx", rows, None, merged), SPEC)
    assert table.to_numpy().tolist() == rows[2:]
    rows[1], merged = [None, "price", "units"], {"A1:A2": "store", "B1:C1": "Sales"}
    table = pz.read_table(write_workbook(tmp_path / "b.xlsx", rows, None, merged), SPEC)
    assert table.to_numpy().tolist() == rows[2:]


def test_merged_ranges_and_errors_in_an_opendocument_sheet(tmp_path):
    def format_cell(text, attributes=""):
        start_tag = f'<table:table-cell office:value-type="string" {attributes}>'
        return f"{start_tag}<text:p>{text}</text:p></table:table-cell>"

    def write(last_cell):
        rows = [
            "".join(map(format_cell, HEADER[:3])),
            format_cell("A", 'table:number-rows-spanned="2"') + format_cell(1) + format_cell(5),
            "<table:covered-table-cell/>" + format_cell(2) + last_cell,
        ]
        namespaces = " ".join(
            f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
            for name in ("office", "table", "text")
        )
        body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr(
                "content.xml",
                f"<office:document-content {namespaces} "
                'xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0">'
                '<office:body><office:spreadsheet><table:table table:name="s">'
                f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
            )
        return tmp_path / "a.ods"

    assert pz.read_table(write(format_cell(3)), SPEC)["store"].tolist() == ["A", "A"]
    error = format_cell("#REF!", 'office:string-value="" calcext:value-type="error"')
    with pytest.raises(pz.InputError, match=r"#REF! \(cell C3\)"):
        pz.read_table(write(error), SPEC)


def build_sales(rng, row_count):
    return pd.DataFrame(
        {
            "store": rng.choice(["A", "B", "C"], row_count),
            "price": rng.uniform(1, 5, row_count).round(2),
            "units": rng.poisson(rng.choice([3, 300]), row_count),
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("label", "decimal_count"), [("Average", 0), ("AVG.", 2), ("Mittelwert", 2), (None, 12)]
)
def test_a_last_row_of_averages_is_refused_by_line(tmp_path, suffix, label, decimal_count):
    sales = build_sales(np.random.default_rng(0), 30)
    averages = sales[["price", "units"]].mean().round(decimal_count).to_frame().T
    table, path = pd.concat([sales, averages.assign(store=label)]), tmp_path / f"a.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    with pytest.raises(pz.InputError, match=r"Line 32 .* is a summary row"):
        pz.read_table(path, SPEC)


def test_ordinary_rows_are_not_taken_for_averages(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.csv"
    for row_count in rng.integers(8, 40, 40):
        build_sales(rng, row_count).to_csv(path, index=False)
        assert len(pz.read_table(path, SPEC)) == row_count
    path.write_text("quality,price\nGood,3.5\nPremium,5.25\nAverage,2.75\n")
    assert len(pz.read_table(path, pz.Demand("units ~ quality + price"))) == 3
    path.write_text("name,price,size\nsmall,1.99,250\nlarge,3.99,750\nmedium,2.99,500\n")
    assert len(pz.read_table(path, pz.Demand("units ~ size + price"))) == 3
    path.write_text("price\n999\n2999\n1499\n2499\n1999\n")
    assert len(pz.read_table(path, pz.Demand("units ~ price"))) == 5
