"""A tree forecasts a level that it has seen; a line follows the trend. Draws rainfall.png."""

from pathlib import Path

import numpy as np

import cartcore

table = Path(__file__).parent / "data" / "rainfall.csv"
year, rain = np.loadtxt(table, delimiter=",", skiprows=1, unpack=True)

trees = {
    f"depth {depth}": cartcore.DecisionTreeRegressor(max_depth=depth).fit(year[:, None], rain)
    for depth in (1, 10)
}
line = np.polynomial.Polynomial.fit(year, rain, deg=1)

for name, tree in trees.items():
    print(f"2019, {name}: {tree.predict([[2019]])[0]:.1f} mm")
print(f"2019, straight line: {line(2019):.1f} mm")

ax = cartcore.plot_fit({**trees, "straight line": line}, year, rain)
ax.set(xlabel="year", ylabel="rainfall (mm)")
ax.figure.savefig("rainfall.png", dpi=150)
