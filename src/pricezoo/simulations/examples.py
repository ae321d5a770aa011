"""Simulated tables with known answers, for trying the models."""

from collections.abc import Callable

import numpy as np
import pandas as pd

STORES = pd.DataFrame(
    {
        "location": ["urban"] * 3 + ["suburban"] * 3,
        "elasticity": [-0.89, -1.40, -1.80, -0.38, -0.41, -0.57],
        "usual_price": [6.0, 6.2, 6.4, 4.4, 4.5, 4.7],
        "usual_units": [11.5, 10.0, 9.0, 32.0, 29.0, 27.0],
        "customers": [60, 70, 70, 130, 130, 140],
    },
    index=pd.Index(["Canal", "Market", "Station", "Fields", "Hills", "Lakeside"], name="store"),
)
"""The truth behind `six_stores`."""
INCOME_ELASTICITY = 0.62
RESIDUAL_VARIANCE = 0.0208

CHAIN = pd.DataFrame(
    {
        "elasticity": [-2.0, -1.8, -1.9, -3.2, -2.6, -2.9],
        "list_price": [4.99, 4.49, 3.99, 3.79, 2.99, 3.29],
        "usual_units": [420.0, 380.0, 350.0, 210.0, 260.0, 240.0],
    },
    index=STORES.index,
)
"""The truth behind `chain_sales`, without a display."""
CHAIN_COST, DISPLAY_LIFT = 2.2, 0.3

PART_WORTHS = pd.DataFrame(
    {"mean": [0.6, -0.4, 0.8, -0.9], "sd": [1.0, 1.2, 0.7, 0.3]},
    index=pd.Index(["brand[Brisk]", "brand[Crema]", "organic", "price"], name="term"),
)
"""The truth behind `coffee_conjoint`, for the average respondent."""


CLASSES = pd.DataFrame(
    {
        "elasticity": [-1.04, -0.46, -2.10],
        "usual_units": [12.0, 20.0, 9.0],
        "sigma": [0.2, 0.15, 0.3],
        "log_odds": [0.0, -0.4, -0.8],
        "log_odds_per_log_income": [0.0, 2.0, -2.0],
    },
    index=pd.Index([1, 2, 3], name="segment"),
)
"""The truth behind `three_segments`, at a price of 5 and an income of 60,000."""


def six_stores(seed: int = 0) -> pd.DataFrame:
    """Return the purchases of 600 customers in three small urban and three large suburban stores.

    The urban stores charge more and sell less. A pooled regression takes that difference between
    stores for a response to price, and finds an elasticity beyond that of any store.
    """
    rng = np.random.default_rng(seed)
    store = STORES.loc[STORES.index.repeat(STORES["customers"])].reset_index()
    price = (store["usual_price"] * rng.lognormal(0, 0.11, len(store))).round(2)
    income = (60_000 * rng.lognormal(0, 0.3, len(store))).round(-2)
    units = (
        store["usual_units"]
        * (price / store["usual_price"]) ** store["elasticity"]
        * (income / 60_000) ** INCOME_ELASTICITY
        * rng.lognormal(0, RESIDUAL_VARIANCE**0.5, len(store))
    )
    return store[["store", "location"]].assign(price=price, income=income, units=units.round(2))


def chain_sales(seed: int = 0) -> pd.DataFrame:
    """Return two years of one product's weekly sales in six stores, with its unit cost.

    The busiest stores charge the most, so a pooled regression finds little response to price. Each
    store has tried prices on both sides of its best one, and charges its list price in week 104.
    """
    rng, week_count = np.random.default_rng(seed), 104
    store = CHAIN.loc[CHAIN.index.repeat(week_count)].reset_index()
    week = np.tile(np.arange(1, week_count + 1), len(CHAIN))
    is_past = week < week_count
    price = (store["list_price"] * np.exp(rng.uniform(-0.28, 0.28, len(week)) * is_past)).round(2)
    display = rng.binomial(1, 0.2 * is_past)
    mean = store["usual_units"] * (price / store["list_price"]) ** store["elasticity"]
    units = (mean * rng.lognormal(DISPLAY_LIFT * display, 0.07)).round().astype(int)
    return store[["store"]].assign(
        week=week, price=price, cost=CHAIN_COST, display=display, units=units
    )


def coffee_conjoint(
    respondents: int = 200, tasks: int = 10, seed: int = 0, *, ragged: bool = False
) -> pd.DataFrame:
    """Return a conjoint study with three coffees and a none option in each task.

    Older respondents care more for organic beans. In a `ragged` study, some tasks lack an
    alternative, and respondents stop after different numbers of tasks.
    """
    rng = np.random.default_rng(seed)
    levels = {"respondent": respondents, "task": tasks, "alternative": 4}
    grid = pd.MultiIndex.from_product([range(1, n + 1) for n in levels.values()], names=[*levels])
    table = grid.to_frame(index=False)
    person, none = table["respondent"].to_numpy() - 1, table["alternative"].to_numpy() == 4
    age = rng.integers(20, 70, respondents)
    brand = rng.choice(["Aroma", "Brisk", "Crema"], len(table))
    organic, price = rng.integers(0, 2, len(table)), rng.choice([4.0, 5.0, 6.0, 7.0], len(table))
    worth = rng.normal(PART_WORTHS["mean"], PART_WORTHS["sd"], (respondents, len(PART_WORTHS)))
    worth[:, 2] += 0.03 * (age - age.mean())
    x = np.column_stack([brand == "Brisk", brand == "Crema", organic, price - 5.5])
    utility = np.where(
        none, rng.normal(0.3, 1, respondents)[person], (x * worth[person]).sum(axis=1)
    )
    task = table["task"].to_numpy()
    hidden = ragged & ((table["alternative"].to_numpy() == task) | (task > 1 + person % tasks))
    utility = np.where(hidden, -np.inf, utility + rng.gumbel(size=len(table))).reshape(-1, 4)
    table = table.assign(
        age=age[person],
        brand=np.where(none, "none", brand),
        organic=np.where(none, np.nan, organic),
        price=np.where(none, np.nan, price),
        chosen=(utility == utility.max(axis=1, keepdims=True)).ravel().astype(int),
    )
    return table[~hidden].reset_index(drop=True)


def bids(customers: int = 150, seed: int = 0) -> pd.DataFrame:
    """Return quotes to business customers, some of whom asked only once.

    The log odds of a win are `1.2 - 4.5 * log(price / cost) + 0.5 * repeat_buyer`, and vary by
    customer with an sd of 0.8 in the intercept and 1.0 in the slope.
    """
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(customers), rng.geometric(1 / 12, customers))
    cost = rng.lognormal(4, 0.3, len(customer)).round(2)
    price = (cost * rng.uniform(1.05, 1.7, len(customer))).round(2)
    repeat_buyer = rng.integers(0, 2, customers)[customer]
    level, slope = rng.normal([1.2, -4.5], [0.8, 1.0], (customers, 2))[customer].T
    won = rng.logistic(level + slope * np.log(price / cost) + 0.5 * repeat_buyer) > 0
    return pd.DataFrame(
        {
            "customer": [f"C{number:04d}" for number in customer + 1],
            "repeat_buyer": repeat_buyer,
            "cost": cost,
            "price": price,
            "stage": np.where(won, "Won", "Lost"),
        }
    )


def weekly_panel(
    stores: int = 12, customers: int = 15, weeks: int = 12, seed: int = 0
) -> pd.DataFrame:
    """Return weeks within customers within stores, with customer ids that restart in each store.

    A tenth of the weeks are missing. Both outcomes have the elasticity -1.5, which varies by store
    with an sd of 0.3, and levels that vary with an sd of 0.5 by store and 0.35 by customer.
    `log(units)` has AR(1) residuals with sigma 0.25 and rho 0.6. `orders` is a count per `days`,
    with a lognormal row effect of sd 0.4, and `regular` says whether it is above 2.
    """
    rng = np.random.default_rng(seed)
    shape = (stores, customers, weeks)
    relative_price = rng.lognormal(0, 0.15, shape)
    eta = (
        rng.normal(0, 0.5, (stores, 1, 1))
        + rng.normal(0, 0.35, (stores, customers, 1))
        + rng.normal(-1.5, 0.3, (stores, 1, 1)) * np.log(relative_price)
    )
    residual = rng.normal(0, 0.25, shape)
    for later in range(1, weeks):
        residual[..., later] = 0.6 * residual[..., later - 1] + 0.8 * residual[..., later]
    days = rng.integers(4, 8, shape)
    store, customer, week = np.indices(shape).reshape(3, -1) + 1
    table = pd.DataFrame(
        {
            "store": store,
            "customer": customer,
            "week": week,
            "price": (3 * relative_price).round(3).ravel(),
            "days": days.ravel(),
            "units": (20 * np.exp(eta + residual)).round(3).ravel(),
            "orders": rng.poisson(0.5 * days * np.exp(eta + rng.normal(0, 0.4, shape))).ravel(),
        }
    )
    table["regular"] = table["orders"] > 2
    return table[rng.random(len(table)) > 0.1].reset_index(drop=True)


def satisfaction_survey(
    respondents: int = 500, seed: int = 0, *, missing: float = 0.03
) -> pd.DataFrame:
    """Return seven ratings from 1 to 10, with a share `missing`, and what each customer spent.

    Respondents shift their ratings with an sd of 1.3, and their log scale has an sd of 0.4. Apart
    from those habits, `overall` follows `quality` most, then `value` and `support`, and `spend`
    follows `overall`. `wait` is reverse-keyed: a high answer means a long wait.
    """
    rng = np.random.default_rng(seed)
    product, service, *own = rng.standard_normal((9, respondents))
    opinion = pd.DataFrame(
        {
            "quality": 0.8 * product + own[0],
            "range": 0.6 * product + own[1],
            "value": 1.3 * own[2],
            "support": 0.9 * service + own[3],
            "delivery": 0.6 * service + own[4],
            "wait": -0.8 * service + own[5],
        }
    )
    overall = 0.5 * opinion["quality"] + 0.3 * opinion["value"] + 0.2 * opinion["support"]
    opinion.insert(0, "overall", overall + 0.8 * own[6])
    shift, scale = rng.normal(0, 1.3, (respondents, 1)), rng.lognormal(0.16, 0.4, (respondents, 1))
    latent = opinion * scale + shift + [7.2, 7.8, 6.9, 6.0, 7.0, 7.5, 4.5]
    table = latent.round().clip(1, 10).mask(rng.random(latent.shape) < missing).astype("Int64")
    table.insert(0, "customer", [f"C{number:04d}" for number in range(1, respondents + 1)])
    return table.assign(spend=rng.lognormal(5 + 0.4 * opinion["overall"], 0.4).round(2))


def three_segments(customers: int = 300, weeks: int = 8, seed: int = 0) -> pd.DataFrame:
    """Return weekly purchases by customers in three segments, which income partly gives away.

    A display adds 0.25 to everyone's `log(units)`. `orders` is a Poisson count with a quarter of
    the same mean, and `regular` says whether it is above 2. `segment` is the truth, for checking a
    fit.
    """
    rng = np.random.default_rng(seed)
    income = (60_000 * rng.lognormal(0, 0.4, customers)).round(-2)
    odds = np.outer(np.log(income / 60_000), CLASSES["log_odds_per_log_income"])
    segment = (odds + rng.gumbel(CLASSES["log_odds"], size=odds.shape)).argmax(axis=1)
    customer, week = np.indices((customers, weeks)).reshape(2, -1)
    own = CLASSES.iloc[segment[customer]].reset_index()
    price, display = (5 * rng.lognormal(0, 0.2, len(own))).round(2), rng.random(len(own)) < 0.3
    mean = own["usual_units"] * (price / 5) ** own["elasticity"] * np.exp(0.25 * display)
    table = pd.DataFrame(
        {
            "customer": customer + 1,
            "week": week + 1,
            "income": income[customer],
            "price": price,
            "display": display.astype(int),
            "units": (mean * rng.lognormal(0, own["sigma"])).round(2),
            "orders": rng.poisson(mean / 4),
        }
    )
    return table.assign(regular=table["orders"] > 2, segment=own["segment"])


def shoppers(customers: int = 600, seed: int = 0) -> pd.DataFrame:
    """Return a row per customer, of three kinds: half are regulars, and a fifth hunt for deals.

    `kind` is the truth, for checking a fit. Bulk buyers more often have a family.
    """
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, customers, p=[0.5, 0.3, 0.2])
    means = np.array([[3.2, 3.4, -1.5], [4.4, 2.3, -1.2], [3.0, 2.8, 0.7]])[kind]
    common, *own = rng.standard_normal((4, customers))
    return pd.DataFrame(
        {
            "customer": np.arange(1, customers + 1),
            "basket": np.exp(means[:, 0] + 0.25 * own[0] + 0.2 * common).round(2),
            "visits": np.exp(means[:, 1] + 0.25 * own[1] - 0.15 * common).round().astype(int),
            "deal_index": (means[:, 2] + 0.5 * own[2]).round(2),
            "family": rng.random(customers) < np.array([0.3, 0.7, 0.4])[kind],
            "kind": np.array(["regular", "bulk", "deals"])[kind],
        }
    )


def phone_conjoint(respondents: int = 200, tasks: int = 9, seed: int = 0) -> pd.DataFrame:
    """Return a dual-response study with three phones in each task. All see the same last task.

    Everyone prefers more storage and a lower price. Only the brand Nova comes with a pen. Students,
    who mind the price more, are half of the sample and a quarter of the market, as `weight` says.
    """
    rng, shape = np.random.default_rng(seed), (respondents, tasks, 3)
    brand, storage, pen = rng.integers(3, size=(3, *shape))
    price = rng.choice([300, 400, 500, 600], shape)
    brand[:, -1], storage[:, -1], pen[:, -1], price[:, -1] = (
        [0, 1, 2],
        [1, 2, 0],
        1,
        [400, 500, 300],
    )
    student = np.arange(respondents) % 2 == 0
    liking = rng.normal([0, 0.5, -0.3], 1, (respondents, 3))
    steps = rng.lognormal([-0.3, -1.2], 0.6, (respondents, 2))
    space, person = np.c_[np.zeros(respondents), steps.cumsum(axis=1)], np.indices(shape)[0]
    slope = -rng.lognormal(np.log(0.005) + 0.7 * student, 0.4)
    utility = liking[person, brand] + space[person, storage] + slope[person] * (price - 450)
    utility += 0.4 * (brand == 1) * (pen - 1) + rng.gumbel(size=shape)
    none = rng.gumbel(rng.normal(1, 1, (respondents, 1)), size=shape[:2])
    who, task, alternative = np.indices(shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "respondent": who + 1,
            "task": task + 1,
            "alternative": alternative + 1,
            "brand": np.array(["Atlas", "Nova", "Pico"])[brand.ravel()],
            "storage": np.array(["64 GB", "128 GB", "256 GB"])[storage.ravel()],
            "pen": pd.Series(np.array(["basic", "fine", "smart"])[pen.ravel()]).where(
                brand.ravel() == 1
            ),
            "price": price.ravel(),
            "chosen": (utility == utility.max(axis=2, keepdims=True)).ravel().astype(int),
            "would_buy": (utility.max(axis=2) > none).ravel().repeat(3).astype(int),
            "student": student[who],
            "weight": np.where(student, 0.5, 1.5)[who],
        }
    )


FEATURES = pd.Series(
    [1.5, 1.0, 0.6, 0.1, -0.2, -0.6, -1.0, -1.4],
    ["battery", "camera", "screen", "storage", "updates", "weight", "speakers", "colours"],
)
"""The truth behind `feature_maxdiff`: average utilities. Respondents vary with an sd of 1."""


def feature_maxdiff(respondents: int = 150, tasks: int = 6, seed: int = 0) -> pd.DataFrame:
    """Return picks of the best (1) and the worst (-1) among four of eight features."""
    rng = np.random.default_rng(seed)
    shown = rng.random((respondents, tasks, len(FEATURES))).argsort()[..., :4]
    person, task, _ = np.indices(shown.shape)
    utility = rng.normal(FEATURES, 1, (respondents, len(FEATURES)))[person, shown]
    best = (noisy := rng.gumbel(utility)) == noisy.max(axis=2, keepdims=True)
    noisy = np.where(best, -np.inf, rng.gumbel(-utility))
    answer = best.astype(int) - (noisy == noisy.max(axis=2, keepdims=True))
    values = person + 1, task + 1, FEATURES.index.to_numpy()[shown], answer
    names = "respondent", "task", "feature", "answer"
    return pd.DataFrame({name: own.ravel() for name, own in zip(names, values, strict=True)})


LAUNCHES = pd.DataFrame(
    {
        "market_size": [90_000, 40_000, 150_000, 60_000],
        "innovation": [0.012, 0.02, 0.006, 0.008],
        "imitation": [0.3, 0.35, 0.28, 0.36],
        "first_quarter": [0, 4, 6, 18],
    },
    ["kettle", "blender", "air fryer", "ice maker"],
)
"""The truth behind `launches`. The ice maker is too young to have peaked."""


def launches(products: int = 4, seed: int = 0) -> pd.DataFrame:
    """Return the quarterly first purchases of up to four appliances, over six years."""
    rng, dates, pieces = (
        np.random.default_rng(seed),
        pd.date_range("2020", periods=24, freq="QS"),
        [],
    )
    for name, (size, p, q, first) in LAUNCHES[:products].iterrows():
        fading = np.exp(-(p + q) * np.arange(len(dates) - first + 1))
        mean = size * np.diff((1 - fading) / (1 + q / p * fading))
        units = rng.poisson(mean * rng.gamma(100, 0.01, len(mean)))
        quarters = dates[int(first) :].strftime("%Y-%m-%d")
        pieces.append(pd.DataFrame({"product": name, "quarter": quarters, "units": units}))
    return pd.concat(pieces, ignore_index=True)


def brand_sales(brands: int = 200, noise: float = 60, seed: int = 0) -> pd.DataFrame:
    """Return a row for each brand, whose sales are normal around `500 - 25 * price`."""
    rng = np.random.default_rng(seed)
    price = rng.uniform(0.1, 10, brands)
    sales = rng.normal(500 - 25 * price, noise)
    return pd.DataFrame({"brand": np.arange(1, brands + 1), "price": price, "sales": sales})


EXAMPLES: dict[str, Callable[..., pd.DataFrame]] = {
    make.__name__: make
    for make in (
        six_stores,
        chain_sales,
        coffee_conjoint,
        bids,
        weekly_panel,
        satisfaction_survey,
        three_segments,
        shoppers,
        phone_conjoint,
        feature_maxdiff,
        launches,
        brand_sales,
    )
}
