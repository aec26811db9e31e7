"""Seeded text files: one function per file, named as its stem, from the scale to the text."""

import json

import numpy as np


def prose(scale, alphabet="etaoinshrdlucmfwypETA"):
    rng, n = np.random.default_rng(7), int(15e6 * scale) // 12 * 12
    letters = np.array(list(alphabet))
    vocabulary = np.array(["".join(rng.choice(letters, rng.integers(2, 13))) for _ in range(50_000)], object)
    words = vocabulary[(len(vocabulary) ** rng.random(n)).astype(np.int64) - 1]
    return "".join(" ".join(line) + "\n" for line in words.reshape(-1, 12))


def foreign_prose(scale):
    return prose(scale * 2 / 3, "esaitnruloéèàçÉE数据山水日月")


def sales(scale):
    rng, n = np.random.default_rng(8), int(4e6 * scale)
    columns = rng.integers(0, 400, n), rng.integers(1, 20, n), rng.uniform(1, 500, n)
    return "".join(
        f"{i},store-{s},{q},{p:.2f},card\n" for i, (s, q, p) in enumerate(zip(*columns, strict=True))
    )


def journal(scale):
    rng, n = np.random.default_rng(14), int(3e6 * scale)
    cities, levels = (
        ["Zürich", "北京", "São Paulo", "Oslo", "Montréal", "東京", "Lima"],
        ["INFO", "WARN", "ERROR"],
    )
    columns = rng.integers(0, 24, n), rng.integers(0, 3, n), rng.integers(0, 7, n), rng.integers(1, 9000, n)
    return "".join(
        f"2026-03-01T{h:02d}:15:00|{levels[v]}|{cities[c]}|{ms}ms\n"
        for h, v, c, ms in zip(*columns, strict=True)
    )


def access(scale):
    rng, n = np.random.default_rng(21), int(2e6 * scale)
    methods, codes = ["GET"] * 4 + ["POST", "HEAD"], [200] * 7 + [304, 404, 500]
    columns = (rng.integers(0, top, n).tolist() for top in (65536, 86400, 6, 9000, 10, 50000))
    return "".join(
        f"10.4.{ip // 256}.{ip % 256} - - [03/Mar/2026:{t // 3600:02d}:{t // 60 % 60:02d}:{t % 60:02d} +0100]"
        f' "{methods[m]} /shop/item/{page}.html HTTP/1.1" {codes[c]} {size if codes[c] != 304 else "-"}\n'
        if size % 500
        else "connection reset by peer\n"
        for ip, t, m, page, c, size in zip(*columns, strict=True)
    )


def essays(scale):
    rng, n = np.random.default_rng(22), int(8e6 * scale) // 20 * 20
    letters, marks = np.array(list("etaoinshrdlucmfwypT")), ["", "", "", "", ",", ".", "'s", "!"]
    vocabulary = ["".join(rng.choice(letters, rng.integers(2, 11))) + marks[i % 8] for i in range(40_000)]
    words = np.array(vocabulary, object)[(len(vocabulary) ** rng.random(n)).astype(np.int64) - 1]
    return "".join(" ".join(line) + "\n" for line in words.reshape(-1, 20))


def events(scale):
    rng, n = np.random.default_rng(23), int(1.5e6 * scale)
    kinds, countries = ["view", "view", "cart", "buy"], ["DE", "FR", "JP", "BR", "US", "IN"]

    def event(i, kind, user, country, cents):
        made = {"id": i, "type": kinds[kind], "user": {"id": user, "country": countries[country]}}
        made["agent"] = 'Browser/12.1 ("desktop")'
        if kind > 1 and cents % 10:
            made["amount"] = cents / 100
        return json.dumps(made) + "\n"

    columns = (rng.integers(0, top, n).tolist() for top in (4, 10**6, 6, 50000))
    return "".join(event(i, *values) for i, values in enumerate(zip(*columns, strict=True)))


def films(scale):
    rng, n = np.random.default_rng(24), int(3e6 * scale)
    titles = ["Night Train", '"Long Way, The"', '"A ""Quiet"" Year"', "Harbour"]
    columns = (rng.integers(low, top, n).tolist() for low, top in ((0, 4), (1950, 2026), (1, 11)))
    rows = (
        f"{i},{titles[t]},{year},{stars / 2}\n"
        for i, (t, year, stars) in enumerate(zip(*columns, strict=True))
    )
    return "id,title,year,stars\n" + "".join(rows)


def samples(scale):
    rng, n = np.random.default_rng(27), int(2e5 * scale)
    rows = np.column_stack([rng.choice([-1, 1], n), rng.normal(size=(n, 64)).round(4)])
    return "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist())


def readings(scale):
    rng, n = np.random.default_rng(28), int(10e6 * scale)
    names = ["".join(rng.choice(list("aeioulmnrstkbé"), rng.integers(3, 18))).title() for _ in range(400)]
    columns = rng.integers(0, 400, n).tolist(), rng.normal(12, 15, n).tolist()
    return "".join(f"{names[s]};{degrees:.1f}\n" for s, degrees in zip(*columns, strict=True))
