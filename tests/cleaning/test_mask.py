"""`mask` replaces personal numbers and addresses, and leaves their look-alikes."""

import re

# What is between ⟨ and ⟩ is replaced by the kind before the colon.
MASKED = [
    "Write to ⟨EMAIL:jo.o'neil+news@mail.example.co.uk⟩.",
    "邮箱⟨EMAIL:li@example.cn⟩或电话⟨PHONE:13812345678⟩。",
    "'⟨EMAIL:jörg [at] example [dot] de⟩'",
    "From ⟨IP:203.0.113.7⟩:8080, ⟨IP:10.0.0.1⟩, ⟨IP:8.8.8.8⟩ and ⟨IP:2001:db8::ff00:42:8329⟩.",
    "The server is at ⟨IP:1.2.3.4⟩.",
    "Pay with ⟨CARD:4111 1111 1111 1111⟩ 123 or ⟨CARD:3782-822463-10005⟩, ⟨CARD:5555555555554444⟩.",
    "IBAN ⟨IBAN:GB82 WEST 1234 5698 7654 32⟩ BIC WESTGB22, ⟨IBAN:DE89370400440532013000⟩",
    "⟨IBAN:BE68 5390 0754 7034⟩ ⟨IBAN:FR14 2004 1010 0505 0001 3M02 606⟩",
    "⟨PHONE:+44 20 7946 0958⟩, ⟨PHONE:+49 (0)30 1234567⟩, ⟨PHONE:+14155550132⟩.",
    "⟨PHONE:(415) 555-0132⟩ ⟨PHONE:415.555.0132⟩ or ⟨PHONE:1-800-555-0199⟩ 24 hours",
    "Springfield, IL 62701 ⟨PHONE:217-555-0132⟩",
    "London ⟨PHONE:020 7946 0958⟩, Paris ⟨PHONE:01.23.45.67.89⟩, Berlin ⟨PHONE:030/1234567⟩",
    "Tel: ⟨PHONE:555-0132⟩ or ⟨PHONE:0574-55501328⟩ ⟨PHONE:0574-55501329⟩",
]
UNTOUCHED = [
    "Python 3.11.7, version 10.2.14.100, v1.2.3.4, Chrome/120.0.0.0, 2.4.1.0 and 1.2.3.4.5",
    "On 2024-01-15 10:30:00, 01.02.2024 10.30, 05/06/2023 12 and 1999-2004",
    "$1,234,567.89, 1 299 000 €, 1.234.567.890, +1234567.89 and 0.123456789012",
    "4111 1111 1111 1112 and GB82 WEST 1234 5698 7654 33 fail their checks",
    "ISBN 978-0-306-40615-7, 0-306-40615-2, 2019 2020 2021 2022, 1700000000, 01 02 03 04 05",
    "logo@2x.png, react@18.2.0, @handle, a[1::2], std::cout and 999.1.1.1",
    "File AB-02/2017/4559, order 0123456789, 1 20 300 040 500 600",
    None,
]


def test_personal_data_is_replaced(run):
    texts = [re.sub(r"⟨\w+:|⟩", "", case) for case in MASKED]
    expected = [re.sub(r"⟨(\w+):.*?⟩", r"[\1]", case) for case in MASKED]
    assert [row["text"] for row in run("mask", text=texts)] == expected


def test_look_alikes_stay(run):
    assert [row["text"] for row in run("mask", text=UNTOUCHED)] == UNTOUCHED


def test_no_address_survives_in_dropped_rows_or_raw_html(run):
    pages = ["<p>Write to jo@example.org today."] * 3
    for keep_html in (False, True):
        rows = run(
            {"kind": "where", "condition": "n > 0"},
            {"kind": "html", "keep_html": keep_html},
            {"kind": "where", "condition": "n > 1"},
            {"kind": "mask", "columns": ["author"]},
            html=pages,
            author=["jo@example.org"] * 3,
            n=[0, 1, 2],
        )
        assert [bool(row["reason"]) for row in rows] == [True, True, False]
        assert "@" not in str(rows)
