import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs.tables import read_table
from hint_adaptive.study.spec import Parameter

EXPECTED = {"a": Parameter(low=-0.5, high=2), "k": Parameter(low=0.001, high=1500, log=True)}
PETAB = "parameterId\tparameterName\tparameterScale\tlowerBound\tupperBound\tnominalValue\testimate\n"
PETAB_2 = "parameterId\tlowerBound\tupperBound\testimate\tpriorDistribution\tpriorParameters\n"
PEST = "parnme,partrans,parchglim,parval1,parlbnd,parubnd,pargp,scale,offset,dercom\n"
quick = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "table").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,-0.5,2\nk,0.001,1500,logunif",
        "a, -0.5, 2, NA, unif\nk, 1e-3, 1500, , logunif\n",
        '# a "remark\na   -.5\t2 # rate, per s\n\n  k 1D-3  1.5E+03 NA LogUnif\n',
        "a\t\t-0.5\t2\rk\t0.001\t\t1500\t\tlogunif\r",
        "a;-0,5;2;\nk;0,001;1500;;logunif\n",
        "My model\na,-0.5,2\nk,0.001,1500,,logunif",
        "\ufeffRanges, 2024;;;\r\n;;;\r\nNAME;Min;Max;Scale\r\na;−0,5;2;\r\n;;;\r\nk;0,001;1 500;Log\r\n",
        'sep=,\nParameter,Upper bound (SI),Lower bound (SI),log\na,2,"-0,5",FALSE\nk,"1500,0","0,001",TRUE',
        ',,,,\n,name,low,high,notes,dist\n,a,-0.5,2,"two\nlines",uniform\n,k,0.001,"1,500",#3,log-uniform',
        "name lower upper scale\n\na -0.5 2 lin\nk 0.001 1500 log10",
        ",lower,upper,type\n,mV,mV,\na,-0.5,2,real\nk,0.001,1500,log\nTotal,-0.499,1502,",
        PETAB + "a\tA, 1\tlin\t-0.5\t2\t\t1\nk\tk_{on}\tlog10\t1E-03\t1500\t3\t1.0\n\n",
        PETAB_2 + "a\t-0.5\t2\ttrue\nk\t0.001\t1500\ttrue\tlog-uniform\t0.001;1500",
        PETAB_2 + "a\t-9\t9\ttrue\tuniform\t-0.5;2\nk\t0.001\t1500\ttrue\tlog-uniform",
        PETAB_2 + "a\t-0.5\t2\ttrue\tuniform\nk\t0.001\t1500\ttrue",
        PEST + "a,none,relative,1,-0.5,2,g,1.0,0.0,1\nk,log,factor,1,0.001,1500,g,1.0,0.0,1",
        PEST + "a,none,relative,1,0,1.25,g,-2,2,1\nk,log,factor,1,0.002,3000,g,0.5,0,1",
    ],
)
def test_ordinary_forms_read_the_same(read, text):
    assert read(text).parameters == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,min,max,dist\nk,5,1,norm", "line 2: 'k': the numbers of a norm distribution are not bounds"),
        (PETAB_2 + "a\t0\t1\ttrue\tnormal\t0", "line 2: 'a': 'normal' with the numbers .0.0. is not one of"),
        ("a,0,1\nk,1,3,triang", "line 2: 'k': the numbers of a triang"),
        ("a,0,1\nk,1,3,NA,beta", "line 2: 'k': 'beta' is not a scale"),
        ("a,0,1\n\nk,2,1", "line 3: 'k' needs low below high"),
        ("a,0,1\nk,-1,10,logunif", "line 2: 'k' is on a log scale"),
        ("a,0,1\na,0,2", "line 2: 'a' is listed twice"),
        ("a,0\nb,0,1\nc,0,1", "line 1: expected a name, a lower and an upper bound"),
        ("a 0 1\nb,0,1\nc,0,1", "line 1: expected a name"),
        ("a,#REF!,1\nb,0,1\nc,0,1", "line 1: 'a': '#REF!' is not a number"),
        ("name,lower,upper\n#N/A,0,1\nb,0,1", "line 2: the name is the spreadsheet's error"),
        ("name mean sd\na 0 1\nb 0 1", "line 1: expected a name"),
        ("a,0,1,5\nb,0,2", "line 1: '5' is a third number"),
        ("a,1,0.5,2.5\nb,1,0.5,2.5", "line 1: '2.5' is a third number"),
        ("name,lower,upper\na,0,5,1,5", "line 2: 5 cells, but the table has 3 columns"),
        ("a,0,1\nname,lower,upper\nb,0,1", "line 2: this header must come before the parameter on line 1"),
        ("name;lower;upper\na;0;1,000", "line 2: 'a': '1,000' could be 1 or 1000"),
        ("name;lower;upper\na;0;1.500", "line 2: 'a': '1.500' could be 1.5 or 1500"),
        ("name;lower;upper\na;0,5;1.500", "line 2: 'a': '1.500' could be"),
        ("name,min,lower,upper\na,0,0,1", "line 1: the columns 'min' and 'lower'"),
        ("name,lower,upper\na,0,50%", "line 2: 'a': '50%' is not a number"),
        (PETAB + "a\ta\tlin\t0\t1\t\t0", "line 2: a number is missing"),
        (
            "par,trans,init,bottom,top,gp\na,log,1,1,2,g",
            "line 1: .* needs the headings name .* lower .* upper",
        ),
        ("name,min,max,spacing\na,1,2,lin\nk,1,9,log10", "line 1: the column 'spacing' names a log scale"),
        (PEST + "a,tied,factor,1,1,2,g,1,0,1", "line 2: 'a' is tied"),
        (PEST + "a,log,factor,1,1,2,g,1,5,1", "line 2: 'a': a log scale cannot have an offset"),
        ("", "lists no parameter"),
        ("a,0,1\n" * 30_000, "too long"),
        ("x" * 3_000_000, "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_line(read, text, message):
    with pytest.raises(SpecError, match=message):
        read(text)


def test_petab_rows_that_are_not_estimated_are_fixed(read):
    table = read(PETAB + "a\ta\tlin\t0\t1\t\t1\nratio\tr\tlin\t\t\t0.693\t0\n")
    assert (list(table.parameters), table.fixed, table.petab) == (["a"], {"ratio": 0.693}, True)


def test_pest_rows_that_are_fixed_get_the_value_that_the_model_sees(read):
    assert read(PEST + "a,none,factor,1,0,2,g,1,0,1\nc,fixed,factor,3,1,9,g,2,1,1").fixed == {"c": 7}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("name,min,max,unit,vary\na,0,1,mV,no", "columns are not read: vary"),
        ("name,min,max,type\na,0,1,fixed", "type is not known: a"),
        ("a,0,1\nk,1e-5,1e5", "a linear one: k"),
        (PETAB_2 + "k\t1e-5\t1e5\ttrue", "a log one: k"),
        (PETAB + "k\trate\tlin\t1e-5\t1e5\t1\t1", None),
        (PEST + "a,none,factor,1,0,2,g,1,0,1", None),
    ],
)
def test_nothing_that_may_change_the_meaning_is_skipped_silently(read, caplog, text, warning):
    read(text)
    assert [message.endswith(warning) for message in caplog.messages] == ([True] if warning else [])


def test_a_workbook_gives_its_one_sheet_of_parameters(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "ranges.xlsx"
    book.active.append(["measured", 1, 2])
    sheet = book.create_sheet("Ranges")
    for row in (["Title"], [], ["Name", "Min", "Max", "Log"], ["a", "-0,5", 2], ["k", 0.001, 1500, True]):
        sheet.append(row)
    book.save(path)
    assert read_table(path).parameters == EXPECTED
    sheet.append(["b", 1.234, "#REF!"])
    book.save(path)
    with pytest.raises(SpecError, match="sheet Ranges, line 6: 'b': '#REF!' is not a number"):
        read_table(path)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(SpecError, match="on the sheets Ranges, Ranges Copy"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(SpecError, match="cannot be read as a workbook"):
        read_table(path)


def test_integers_and_a_parameter_named_total(read):
    table = read("name,min,max,type\na,0,1,\nn,1,5,Integer\ntotal,0,9,float")
    assert [p.integer for p in table.parameters.values()] == [False, True, False]


def test_other_encodings_matter_only_in_names(read):
    assert list(read("name,lower,upper,unit\na,0,1,µS", "cp1252").parameters) == ["a"]
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(SpecError, match="save the file as UTF-8"):
            read("name,lower,upper\nµ,0,1", encoding)


@quick
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=4, max_size=4, unique=True).map(sorted),
    st.sampled_from([(",", "."), ("\t", "."), ("  ", "."), (";", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_any_numbers_read_back_exactly_or_are_called_ambiguous(read, numbers, marks, end, header):
    separator, decimal = marks
    cells = [repr(number).replace(".", decimal) for number in numbers]
    rows = [["name", "lower", "upper"]] * header + [["a", *cells[:2]], ["b", *cells[2:]]]
    try:
        table = read(end.join(separator.join(row) for row in rows))
    except SpecError as error:
        assert "could be" in str(error)
    else:
        assert [x for p in table.parameters.values() for x in (p.low, p.high)] == numbers


@quick
@given(
    st.lists(st.sampled_from([*'a1.,;\t \n"#-e', "name", "lower", "upper", "estimate", "log"]), max_size=40)
)
def test_any_text_gives_parameters_or_a_message(read, pieces):
    try:
        table = read("".join(pieces))
    except SpecError:
        return
    assert all(p.low <= p.high for p in table.parameters.values())
