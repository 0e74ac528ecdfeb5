import subprocess
import sys
from fractions import Fraction

import pytest

from autoscaler.cluster.cel import SelectorError, Version, compile_selector
from tests.scheduling.device_selectors import DRIVER, FAILING, FALSE, TRUE, UNSUPPORTED, verdict

TEN = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"


def nested(template, depth, innermost):
    return innermost if depth == 0 else template.replace("...", nested(template, depth - 1, innermost))


@pytest.mark.parametrize("expression", TRUE + FALSE)
def test_a_selector_gives_the_schedulers_verdict(expression):
    assert verdict(expression) is (expression in TRUE)


@pytest.mark.parametrize("expression", FAILING)
def test_a_selector_fails_where_the_schedulers_does(expression):
    compile_selector(expression)

    with pytest.raises(SelectorError):
        verdict(expression)


@pytest.mark.parametrize("expression", UNSUPPORTED)
def test_what_we_might_get_wrong_has_no_verdict(expression):
    with pytest.raises(SelectorError, match="the autoscaler cannot evaluate"):
        verdict(expression)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("device.attributes['a'].model == 1", 'no such key: "model"'),
        ("devcie.driver == 'a'", "undeclared reference to 'devcie'"),
        ("device.name == 'a'", "a device has no field 'name'"),
        ("device.driver ==", "1:17: Syntax error"),
        ("", "Syntax error"),
        ("1", "not a bool"),
        ("'\ud800' == ''", "surrogates"),
        (r"device.attributes['a']['\x1b[2J" + "x" * 1000 + "']", "no such key"),
        ("true" + " " * 10240, "longer than the limit of 10,240 bytes"),
        ("||".join(["1 == 1"] * 400), "over 600 operators and calls"),
        ("(" * 5000 + "1" + ")" * 5000, "recursion limit"),
        ("kubernetes.Semver{} == 1", "a message"),
        ("semver('1.0.0').opaque_ == '1.0.0'", "opaque_"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_an_error_is_one_short_line(expression, text):
    with pytest.raises(SelectorError, match=text) as caught:
        verdict(expression)

    assert str(caught.value).isprintable()
    assert len(str(caught.value)) <= 200


@pytest.mark.parametrize(
    "expression",
    [
        pytest.param(nested(f"{TEN}.all(x, ...)", 7, "true"), id="nested loops"),
        pytest.param("lists.range(2000000000).size() > 0", id="a long range"),
        pytest.param("lists.range(9000).distinct().size() > 0", id="a quadratic call"),
        pytest.param(
            "cel.bind(s, device.driver, " + nested("cel.bind(s, s + s + s + s, ...)", 14, "s == ''") + ")",
            id="text that doubles",
        ),
        pytest.param(
            "cel.bind(s, [1], " + nested("cel.bind(s, [s, s, s, s, s], ...)", 14, "s == s") + ")",
            id="lists that share their items",
        ),
        pytest.param("device.driver" + ".replace('', device.driver)" * 6 + " == ''", id="replace"),
        pytest.param("device.driver" + ".split('').join(device.driver)" * 6 + " == ''", id="join"),
        pytest.param(r"device.driver.matches(r'\pL{1000}')", id="a long regular program"),
        pytest.param(f"{TEN}.all(x, {TEN}.all(y, 'a'.matches('(a{{30}}){{30}}')))", id="many of them"),
    ],
)
def test_a_costly_selector_is_refused_before_it_runs(expression):
    with pytest.raises(SelectorError, match="may cost too much"):
        compile_selector(expression)


def test_a_selector_is_evaluated_though_the_api_server_finds_it_too_costly():
    assert verdict("['a', 'b'].join('-') == 'a-b'")


def test_a_pattern_that_would_backtrack_is_matched():
    assert verdict(f"'{'a' * 60}!'.matches('^(a+)+$')") is False


def test_a_failure_that_is_bound_to_a_name_is_evaluated_once():
    with pytest.raises(SelectorError, match="divide by zero"):
        verdict("cel.bind(b, 1 / 0 > 0, " + nested("cel.bind(b, b || b || b || b || b, ...)", 20, "b") + ")")


def test_the_longest_list_of_alternatives_is_evaluated():
    assert verdict(" || ".join(f"device.attributes['{DRIVER}'].index == {n}" for n in range(190, 0, -1)))


@pytest.mark.parametrize(
    ("attributes", "capacity"),
    [
        ({f"a{n}": n for n in range(33)}, {}),
        ({"a": "é" * 33}, {}),
        ({"a" * 65: 1}, {}),
        ({"a": 2**63}, {}),
        ({"a": Version("1.0")}, {}),
        ({}, {"a": Fraction(10**999)}),
    ],
)
def test_a_device_past_the_limits_has_no_verdict(attributes, capacity):
    with pytest.raises(SelectorError):
        compile_selector("true").matches(DRIVER, attributes, capacity)


def test_a_selector_reads_whether_a_device_is_shared():
    assert compile_selector("device.allowMultipleAllocations").matches(DRIVER, {}, {}, True)


@pytest.mark.slow
def test_the_library_is_not_needed_until_a_selector_is_compiled():
    script = (
        "import sys; sys.modules['cel_expr_python'] = sys.modules['google'] = None\n"
        "import autoscaler.planning.planner\n"
        "from autoscaler.cluster import cel\n"
        "assert not cel.is_installed()\n"
        "cel.compile_selector('true')"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)

    assert ran.stderr.endswith("reinstall this package with its [dra] extra\n")
